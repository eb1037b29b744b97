from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import numpy.typing as npt

from . import _core
from ._engine import Engine
from ._errors import Error
from ._options import ChannelOrder, Options, RecipeChanges, convert
from ._paths import Path, encode_path
from ._pictures import Picture, Pixels, pixels_of, settle_order
from ._recipe import Recipe

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True, eq=False)
class Detections:
    """What was found in one picture, best first. The arrays are yours to keep."""

    boxes: npt.NDArray[np.float32]
    """N x 4: x1, y1, x2 and y2, in the picture's pixels."""
    scores: npt.NDArray[np.float32]
    classes: npt.NDArray[np.int64]
    labels: list[str]
    width: int
    height: int

    def __len__(self) -> int:
        return len(self.scores)


class Detector:
    """Finds objects in pictures. Threads that share one take turns; give each its own to overlap them.

    `model` is what Engine takes, or an Engine, with which only the options for a recipe apply.
    """

    def __init__(self, model: Path | Engine, **options: Unpack[Options]) -> None:
        if isinstance(model, Engine):
            self._engine = model
            remaining = convert(options, RecipeChanges.__optional_keys__ | {"recipe"})
        else:
            self._engine = Engine._of(_core.open(encode_path(model), convert(options), True))
            remaining = convert({})
        self._native = _core.Detector(self._engine._native, remaining)

    @property
    def engine(self) -> Engine:
        return self._engine

    @property
    def recipe(self) -> Recipe:
        return Recipe._of(self._native.recipe)

    @overload
    def __call__(self, pictures: Picture, /, *, channel_order: ChannelOrder | None = None) -> Detections: ...
    @overload
    def __call__(
        self, pictures: list[Any] | tuple[Picture, ...], /, *, channel_order: ChannelOrder | None = None
    ) -> list[Detections]: ...
    def __call__(
        self, pictures: Any, /, *, channel_order: ChannelOrder | None = None
    ) -> Detections | list[Detections]:
        """Detects in one picture, or in a list of any length, which runs in the engine's batches.

        A picture is a path, a file's bytes, a Pillow image, or an array or tensor of H x W x 3 bytes.
        `channel_order` is that of arrays and tensors: "bgr" from OpenCV, and "rgb" from most else.
        """
        if not isinstance(pictures, list | tuple):
            pixels = self._pixels_of(pictures, settle_order([pictures], channel_order))
            return self._detect([pixels], pads=False)[0]
        order = settle_order(pictures, channel_order)
        results: list[Detections] = []
        # A batch at a time, so that few decoded files are held at once, and Ctrl-C is heard.
        for start in range(0, len(pictures), self._native.batch):
            batch = []
            for index, picture in enumerate(pictures[start : start + self._native.batch], start):
                try:
                    batch.append(self._pixels_of(picture, order))
                except Error as error:
                    raise type(error)(f"picture {index}: {error}") from None
            # A GPU would compile for seconds for each new size of batch, so a short one is filled up.
            results += self._detect(batch, pads=self._engine.device != "cpu")
        return results

    def _pixels_of(self, picture: Picture, order: ChannelOrder) -> Pixels:
        return pixels_of(picture, order, self._engine.device, self._native.stream)

    def _detect(self, batch: Sequence[Pixels], *, pads: bool) -> list[Detections]:
        found = self._native.detect([one.view for one in batch], any(one.is_on_device for one in batch), pads)
        return [Detections(*arrays, one.width, one.height) for arrays, one in zip(found, batch, strict=True)]

    def __repr__(self) -> str:
        return f"<boxkiln.Detector {self.recipe.name!r} on {self._engine.device}>"


def draw_detections(
    picture: Picture, found: Detections, *, channel_order: ChannelOrder | None = None
) -> npt.NDArray[np.uint8]:
    """A copy of a picture in host memory, with every box, label and score on it.

    An array comes back in its own channel order, and anything else as RGB.
    """
    order = settle_order([picture], channel_order)
    pixels = pixels_of(picture, order)
    rows = zip(found.classes.tolist(), found.labels, found.scores.tolist(), found.boxes.tolist(), strict=True)
    drawn = _core.draw_detections(pixels.view, list(rows))
    return drawn[:, :, ::-1].copy() if order == "bgr" and hasattr(picture, "__dlpack__") else drawn
