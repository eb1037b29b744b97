"""Layers whose seeded weights behave like trained ones, once their BatchNorm has seen some pictures."""

import torch
from torch import Tensor, nn


def calm(network: nn.Module) -> nn.Module:
    """Keeps activations mostly on their straight part. Otherwise each random layer magnifies rounding."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.4, 0.8)
            nn.init.uniform_(module.bias, 0.4, 1.0)
    return network


def convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)


def layer(
    inputs: int,
    outputs: int,
    size: int = 1,
    stride: int = 1,
    groups: int = 1,
    activation: type[nn.Module] = nn.SiLU,
) -> nn.Module:
    conv = convolution(inputs, outputs, size, stride, groups)
    return calm(nn.Sequential(conv, nn.BatchNorm2d(outputs), activation(inplace=True)))


def separable(inputs: int, outputs: int, stride: int = 1, activation: type[nn.Module] = nn.SiLU) -> nn.Module:
    depthwise = layer(inputs, inputs, 3, stride, inputs, activation)
    return nn.Sequential(depthwise, layer(inputs, outputs, activation=activation))


def predictor(inputs: int, means: Tensor, deviation: float, size: int = 1) -> nn.Module:
    """A head's last convolution. The BatchNorm, which folds away, gives its channels these statistics."""
    norm = nn.BatchNorm2d(len(means))
    norm.weight.data.fill_(deviation)
    norm.bias.data.copy_(means)
    return nn.Sequential(convolution(inputs, len(means), size), norm)


def class_logits(classes: int, commonest: float) -> Tensor:
    """Means under which a few classes make most of the detections, as in a photo."""
    return commonest - torch.arange(1, classes + 1).log()


def cells(side: int, device: torch.device | None = None) -> Tensor:
    """The column, row and stride of each cell of a square picture's three grids."""
    levels = []
    for stride in (8, 16, 32):
        count = side // stride
        index = torch.arange(count * count, device=device)
        levels.append(torch.stack([index % count, index // count, torch.full_like(index, stride)], 1))
    return torch.cat(levels).float()


class Residual(nn.Sequential):
    def forward(self, data: Tensor) -> Tensor:
        return data + super().forward(data)
