import torch
from torch import Tensor, nn

from .layers import Residual, cells, class_logits, layer, predictor

CLASSES = 80
BINS = 16


class C2f(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int, block: type[nn.Module] = nn.Sequential) -> None:
        super().__init__()
        self.width = width = outputs // 2
        self.first = layer(inputs, outputs)
        self.blocks = nn.ModuleList(
            block(layer(width, width, 3), layer(width, width, 3)) for _ in range(depth)
        )
        self.last = layer((2 + depth) * width, outputs)

    def forward(self, data: Tensor) -> Tensor:
        halves = self.first(data).split((self.width, self.width), 1)
        parts = [halves[0], halves[1]]
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Sppf(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = layer(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, 1, 2)
        self.last = layer(2 * channels, channels)

    def forward(self, data: Tensor) -> Tensor:
        parts = [self.first(data)]
        for _ in range(3):
            parts.append(self.pool(parts[-1]))
        return self.last(torch.cat(parts, 1))


def stage(channels: int, depth: int) -> nn.Module:
    return nn.Sequential(layer(channels // 2, channels, 3, 2), C2f(channels, channels, depth, Residual))


def branch(inputs: int, width: int, means: Tensor, deviation: float) -> nn.Module:
    return nn.Sequential(layer(inputs, width, 3), layer(width, width, 3), predictor(width, means, deviation))


class YoloV8(nn.Module):
    """YOLOv8s at 640x640. It gives [batch, 84, 8400]: a box's middle and size, then its classes' scores."""

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(layer(3, 32, 3, 2), stage(64, 1), stage(128, 2))
        self.to_16 = stage(256, 2)
        self.to_32 = nn.Sequential(stage(512, 1), Sppf(512))
        self.enlarge = nn.Upsample(scale_factor=2.0)
        self.up_16, self.up_8 = C2f(768, 256, 1), C2f(384, 128, 1)
        self.shrink_8, self.down_16 = layer(128, 128, 3, 2), C2f(384, 256, 1)
        self.shrink_16, self.down_32 = layer(256, 256, 3, 2), C2f(768, 512, 1)
        widths = (128, 256, 512)
        self.sides = nn.ModuleList(branch(width, 64, torch.zeros(4 * BINS), 1) for width in widths)
        self.logits = nn.ModuleList(branch(width, 128, class_logits(CLASSES, -4), 1.2) for width in widths)
        self.expectation = nn.Conv2d(BINS, 1, 1, bias=False)
        self.expectation.weight.data.copy_(torch.arange(BINS).view(1, BINS, 1, 1))
        grid = cells(640).T.contiguous()
        self.register_buffer("points", grid[None, :2] + 0.5)
        self.register_buffer("strides", grid[2:])

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.to_8(pictures)
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.up_16(torch.cat([self.enlarge(coarse), middle], 1))
        fine = self.up_8(torch.cat([self.enlarge(middle), fine], 1))
        middle = self.down_16(torch.cat([self.shrink_8(fine), middle], 1))
        coarse = self.down_32(torch.cat([self.shrink_16(middle), coarse], 1))

        batch = pictures.size(0)
        levels = [
            torch.cat([sides(features), logits(features)], 1).reshape(batch, 4 * BINS + CLASSES, -1)
            for features, sides, logits in zip((fine, middle, coarse), self.sides, self.logits, strict=True)
        ]
        parts = torch.cat(levels, 2).split((4 * BINS, CLASSES), 1)
        shares = parts[0].reshape(batch, 4, BINS, -1).transpose(1, 2).softmax(1)
        distances = self.expectation(shares).reshape(batch, 4, -1)
        low, high = self.points - distances[:, :2], self.points + distances[:, 2:]
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.strides
        return torch.cat([boxes, parts[1].sigmoid()], 1)
