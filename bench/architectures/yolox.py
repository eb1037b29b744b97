import torch
from torch import Tensor, nn

from .layers import Residual, class_logits, layer, predictor, separable

CLASSES = 80


class Focus(nn.Module):
    def forward(self, pictures: Tensor) -> Tensor:
        return torch.cat([pictures[..., y::2, x::2] for x in (0, 1) for y in (0, 1)], 1)


class Csp(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int, block: type[nn.Module] = nn.Sequential) -> None:
        super().__init__()
        width = outputs // 2
        blocks = (block(layer(width, width), separable(width, width)) for _ in range(depth))
        self.deep = nn.Sequential(layer(inputs, width), *blocks)
        self.shallow = layer(inputs, width)
        self.last = layer(outputs, outputs)

    def forward(self, data: Tensor) -> Tensor:
        return self.last(torch.cat([self.deep(data), self.shallow(data)], 1))


class Spp(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = layer(channels, channels // 2)
        self.pools = nn.ModuleList(nn.MaxPool2d(size, 1, size // 2) for size in (5, 9, 13))
        self.last = layer(2 * channels, channels)

    def forward(self, data: Tensor) -> Tensor:
        data = self.first(data)
        return self.last(torch.cat([data, *(pool(data) for pool in self.pools)], 1))


class Head(nn.Module):
    def __init__(self, inputs: int, width: int = 64) -> None:
        super().__init__()
        self.stem = layer(inputs, width)
        self.for_boxes = nn.Sequential(separable(width, width), separable(width, width))
        self.for_classes = nn.Sequential(separable(width, width), separable(width, width))
        self.boxes = predictor(width, torch.tensor([0.5, 0.5, 2.2, 2.2]), 0.3)
        self.objectness = predictor(width, torch.tensor([-4.0]), 2)
        self.classes = predictor(width, class_logits(CLASSES, 1), 1.2)

    def forward(self, features: Tensor) -> Tensor:
        features = self.stem(features)
        shapes, kinds = self.for_boxes(features), self.for_classes(features)
        parts = [self.boxes(shapes), self.objectness(shapes).sigmoid(), self.classes(kinds).sigmoid()]
        return torch.cat(parts, 1).flatten(2)


def stage(channels: int, depth: int) -> nn.Module:
    return nn.Sequential(separable(channels // 2, channels, 2), Csp(channels, channels, depth, Residual))


class YoloX(nn.Module):
    """YOLOX-Nano at 416x416. It gives [batch, 3549, 85]: an undecoded box, objectness and classes."""

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(Focus(), layer(12, 16, 3), stage(32, 1), stage(64, 3))
        self.to_16 = stage(128, 3)
        self.to_32 = nn.Sequential(separable(128, 256, 2), Spp(256), Csp(256, 256, 1), layer(256, 128))
        self.enlarge = nn.Upsample(scale_factor=2.0)
        self.up_16, self.up_8 = nn.Sequential(Csp(256, 128, 1), layer(128, 64)), Csp(128, 64, 1)
        self.shrink_8, self.down_16 = separable(64, 64, 2), Csp(128, 128, 1)
        self.shrink_16, self.down_32 = separable(128, 128, 2), Csp(256, 256, 1)
        self.heads = nn.ModuleList(Head(width) for width in (64, 128, 256))

    def forward(self, pictures: Tensor) -> Tensor:
        fine = self.to_8(pictures)
        middle = self.to_16(fine)
        coarse = self.to_32(middle)
        middle = self.up_16(torch.cat([self.enlarge(coarse), middle], 1))
        fine = self.up_8(torch.cat([self.enlarge(middle), fine], 1))
        middle = self.down_16(torch.cat([self.shrink_8(fine), middle], 1))
        coarse = self.down_32(torch.cat([self.shrink_16(middle), coarse], 1))
        levels = [head(features) for head, features in zip(self.heads, (fine, middle, coarse), strict=True)]
        return torch.cat(levels, 2).permute(0, 2, 1)
