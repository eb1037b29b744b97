import math
from itertools import pairwise

import torch
import torchvision
from torch import Tensor, nn

from .layers import calm, class_logits, layer, predictor, separable

CLASSES = 91
MAP_SIDES = (19, 10, 5, 3, 2, 1)
MAP_CHANNELS = (576, 1280, 512, 256, 256, 128)


def anchor_sizes(level: int) -> list[tuple[float, float]]:
    scale = 0.2 + 0.15 * level
    shapes = [(scale, ratio) for ratio in (1, 2, 1 / 2, 3, 1 / 3)]
    shapes = [*shapes, (math.sqrt(scale * min(scale + 0.15, 1)), 1)] if level else [(0.1, 1), *shapes[1:3]]
    return [(size * math.sqrt(ratio), size / math.sqrt(ratio)) for size, ratio in shapes]


class Ssd(nn.Module):
    """TensorFlow's SSD-MobileNetV2 at 300x300. It gives 1917 boxes' corners, and their classes' scores."""

    def __init__(self) -> None:
        super().__init__()
        trunk = calm(torchvision.models.mobilenet_v2().features)
        # The first map is the expansion in the middle of a block.
        expansion, *rest = trunk[14].conv
        self.stages = nn.ModuleList(
            [nn.Sequential(*trunk[:14], expansion), nn.Sequential(*rest, *trunk[15:])]
        )
        for inputs, outputs in pairwise(MAP_CHANNELS[1:]):
            narrow = layer(inputs, outputs // 2, activation=nn.ReLU6)
            self.stages.append(nn.Sequential(narrow, separable(outputs // 2, outputs, 2, nn.ReLU6)))
        self.offsets, self.logits = nn.ModuleList(), nn.ModuleList()
        anchors = []
        for level, (side, channels) in enumerate(zip(MAP_SIDES, MAP_CHANNELS, strict=True)):
            sizes = anchor_sizes(level)
            middles = [(index + 0.5) / side for index in range(side)]
            anchors += [(x, y, *size) for y in middles for x in middles for size in sizes]
            self.offsets.append(predictor(channels, torch.zeros(4 * len(sizes)), 0.5, 3))
            self.logits.append(predictor(channels, class_logits(CLASSES, -2.7).repeat(len(sizes)), 1.2, 3))
            # A cell's anchors see the same things, so that there is something to suppress.
            weights = self.logits[-1][0].weight.data
            weights += 2 * weights[:CLASSES].repeat(len(sizes), 1, 1, 1)
        self.register_buffer("anchors", torch.tensor(anchors))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        offsets, logits = [], []
        for stage, offset, logit in zip(self.stages, self.offsets, self.logits, strict=True):
            features = stage(features)
            offsets.append(offset(features).permute(0, 2, 3, 1).reshape(features.size(0), -1, 4))
            logits.append(logit(features).permute(0, 2, 3, 1).reshape(features.size(0), -1, CLASSES))
        moves = torch.cat(offsets, 1)
        middles = self.anchors[:, :2] + 0.1 * moves[..., :2] * self.anchors[:, 2:]
        halves = (0.2 * moves[..., 2:]).exp() * (self.anchors[:, 2:] / 2)
        return torch.cat([middles - halves, middles + halves], 2), torch.cat(logits, 1).sigmoid()
