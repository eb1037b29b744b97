"""What the detectors need around their networks, in PyTorch: the frame, resizing and selection."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
import torchvision
from architectures.layers import cells
from torch import Tensor, nn
from torch.nn import functional

FRAME_HEIGHT, FRAME_WIDTH = 1080, 1920
PADDING = 114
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
    grid = cells(416, rows.device)
    middles, sizes = (rows[..., :2] + grid[:, :2]) * grid[:, 2:], rows[..., 2:4].exp() * grid[:, 2:]
    return corners(middles, sizes), rows[..., 4:5] * rows[..., 5:]


@dataclass(frozen=True)
class Recipe:
    """How the frame goes in and boxes come out, on both sides."""

    head: str
    side: int
    # The input's side in the units of the boxes.
    extent: int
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

    def for_boxkiln(self) -> dict[str, object]:
        return {
            "version": 1,
            "head": {"type": self.head},
            "input": {
                "channels": "bgr" if self.bgr else "rgb",
                "resize": {None: "stretch", 0: "letterbox", 0.5: "letterbox_centered"}[self.above],
                "pad": PADDING,
                "mean": [self.mean] * 3,
                "std": [self.deviation] * 3,
            },
            "select": {
                "score": self.score,
                "nms": "none" if self.needs_plugin else "greedy",
                "iou": self.iou,
                "agnostic": not self.by_class,
            },
        }

    @property
    def needs_plugin(self) -> bool:
        return self.head == "efficient-nms"

    def placement(self) -> tuple[int, int]:
        """The first row and the height of the frame in the network's input."""
        height = self.side if self.above is None else self.side * FRAME_HEIGHT // FRAME_WIDTH
        return int((self.side - height) * (self.above or 0)), height

    def prepare(self, frame: Tensor) -> Tensor:
        top, height = self.placement()
        picture = functional.interpolate(
            frame.permute(2, 0, 1)[None].float(), (height, self.side), mode="bilinear"
        )
        picture = functional.pad(picture.round(), (0, 0, top, self.side - height - top), value=PADDING)
        return ((picture.flip(1) if self.bgr else picture) - self.mean) / self.deviation

    def candidates(self, outputs: Any, room: int = 128) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes and scores for NMS, and their rows of corners, score, class and picture.

        There is a fixed number, padded with scores of 0, so that this can be part of a CUDA graph.
        """
        boxes, scores = self.read(outputs)
        batch, places = boxes.shape[:2]
        scores, best = (scores[..., 1:], None) if self.by_class else scores.max(2, keepdim=True)
        found = torch.nonzero_static(scores.flatten() > self.score, size=room * (batch + 1))[:, 0]
        is_real, found = found >= 0, found.clamp(min=0)
        place, column = found // scores.shape[2], found % scores.shape[2]
        picture, place = place // places, place % places
        boxes, scores = boxes[picture, place].float(), scores[picture, place, column].float() * is_real
        kind = column + 1 if best is None else best[picture, place, 0]
        rows = torch.cat([boxes, torch.stack([scores, kind.float(), picture.float()], 1)], 1)
        # As in torchvision's batched_nms, boxes that may not suppress each other are moved apart.
        apart = torch.stack([column, picture, column, picture], 1) * (4 * self.extent)
        return boxes + apart, scores, rows

    def suppress(self, boxes: Tensor, scores: Tensor, rows: Tensor) -> Tensor:
        return rows[torchvision.ops.nms(boxes, scores, self.iou)]

    def to_frame(self, rows: np.ndarray) -> np.ndarray:
        """Changes the boxes of these rows to the frame's pixels."""
        top, height = self.placement()
        boxes = (rows[:, :4] * (self.side / self.extent) - (0, top, 0, top)) / (
            self.side,
            height,
            self.side,
            height,
        )
        rows[:, :4] = boxes.clip(0, 1) * (FRAME_WIDTH, FRAME_HEIGHT, FRAME_WIDTH, FRAME_HEIGHT)
        return rows


SSD = Recipe("efficient-nms", 300, 1, read_ssd, 0.3, 0.6, by_class=True, mean=127.5, deviation=127.5)
YOLOV8 = Recipe("efficient-nms", 640, 640, read_yolov8, 0.25, 0.45, above=0.5, deviation=255)
YOLOX = Recipe("yolox", 416, 416, read_yolox, 0.3, 0.45, above=0, bgr=True)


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
