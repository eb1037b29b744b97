"""What the detectors need around their networks, in PyTorch: the frame, resizing and selection."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from architectures.layers import cells
from torch import Tensor, nn
from torch.nn import functional

FRAME_HEIGHT, FRAME_WIDTH = 1080, 1920
MOST_DETECTIONS = 100


@cache
def make_frame() -> Tensor:
    """RGB bytes of overlapping rectangles of all sizes, which have much the statistics of a photo."""
    generator = np.random.default_rng(0)
    frame = np.full((FRAME_HEIGHT, FRAME_WIDTH, 3), 128, np.uint8)
    for index in range(4000):
        height, width = (generator.uniform(0.5, 1.5, 2) * 1200 / np.sqrt(index + 1)).astype(int)
        top, left = generator.integers((-height, -width), (FRAME_HEIGHT, FRAME_WIDTH))
        frame[max(top, 0) : top + height, max(left, 0) : left + width] = generator.integers(0, 256, 3)
    return torch.from_numpy(frame)


def corners(middles: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([middles - sizes / 2, middles + sizes / 2], -1)


def read_ssd(outputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    return outputs


def read_yolov8(output: Tensor) -> tuple[Tensor, Tensor]:
    rows = output.transpose(1, 2)
    return corners(rows[..., :2], rows[..., 2:4]), rows[..., 4:]


def read_yolox(rows: Tensor) -> tuple[Tensor, Tensor]:
    grid = cells(416, (8, 16, 32)).to(rows.device)
    middles, sizes = (rows[..., :2] + grid[:, :2]) * grid[:, 2:], rows[..., 2:4].exp() * grid[:, 2:]
    return corners(middles, sizes), rows[..., 4:5] * rows[..., 5:]


@dataclass(frozen=True)
class Recipe:
    """The settings of one of Boxkiln's presets."""

    preset: str
    side: int
    read: Callable[[Any], tuple[Tensor, Tensor]]
    score: float
    iou: float
    # Each class but the background is suppressed apart. Otherwise a box has its best class only.
    by_class: bool = False
    # How much of a letterbox's padding is above the picture; None stretches it instead.
    above: float | None = None
    bgr: bool = False
    mean: float = 0
    deviation: float = 1

    def placement(self) -> tuple[int, int]:
        """The first row and the height of the frame in the network's input."""
        height = self.side if self.above is None else self.side * FRAME_HEIGHT // FRAME_WIDTH
        return int((self.side - height) * (self.above or 0)), height

    def prepare(self, frame: Tensor) -> Tensor:
        top, height = self.placement()
        picture = functional.interpolate(
            frame.permute(2, 0, 1)[None].float(), (height, self.side), mode="bilinear"
        )
        picture = functional.pad(picture.round(), (0, 0, top, self.side - height - top), value=114)
        return ((picture.flip(1) if self.bgr else picture) - self.mean) / self.deviation


SSD = Recipe("ssd", 300, read_ssd, 0.3, 0.6, by_class=True, mean=127.5, deviation=127.5)
YOLOV8 = Recipe("efficient-nms", 640, read_yolov8, 0.25, 0.45, above=0.5, deviation=255)
YOLOX = Recipe("yolox", 416, read_yolox, 0.3, 0.45, above=0, bgr=True)


class NmsPlugin(torch.autograd.Function):
    """Exports as TensorRT's EfficientNMS_TRT. While tracing, only its outputs' shapes matter."""

    @staticmethod
    def forward(_: object, boxes: Tensor, scores: Tensor, recipe: Recipe) -> tuple[Tensor, ...]:
        rows = torch.zeros(boxes.shape[0], MOST_DETECTIONS)
        return rows[:, :1].int(), torch.zeros(*rows.shape, 4), rows, rows.int()

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, recipe: Recipe) -> object:
        outputs = graph.op(
            "TRT::EfficientNMS_TRT",
            boxes,
            scores,
            score_threshold_f=recipe.score,
            iou_threshold_f=recipe.iou,
            max_output_boxes_i=MOST_DETECTIONS,
            background_class_i=0 if recipe.by_class else -1,
            score_activation_i=0,
            box_coding_i=0,
            class_agnostic_i=int(not recipe.by_class),
            outputs=4,
        )
        sizes = ([1], [MOST_DETECTIONS, 4], [MOST_DETECTIONS], [MOST_DETECTIONS])
        for output, size, kind in zip(
            outputs, sizes, (torch.int, torch.float, torch.float, torch.int), strict=True
        ):
            output.setType(boxes.type().with_dtype(kind).with_sizes([None, *size]))
        return outputs


class WithNmsPlugin(nn.Module):
    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        super().__init__()
        self.network, self.recipe = network, recipe

    def forward(self, pictures: Tensor) -> tuple[Tensor, ...]:
        return NmsPlugin.apply(*self.recipe.read(self.network(pictures)), self.recipe)
