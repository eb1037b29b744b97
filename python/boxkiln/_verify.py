from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import json
import math
import os
import pathlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import InvalidInputError
from ._options import Options, convert
from ._paths import Path, encode_path

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclass(frozen=True)
class Verification:
    """True if the engine passed."""

    passed: bool
    conclusion: str
    report: dict[str, Any] = field(repr=False)
    """What `boxkiln verify --json` prints."""

    def __bool__(self) -> bool:
        return self.passed


def _load_onnx_runtime() -> None:
    """This interpreter's copy may lie where Boxkiln would not look, but it takes one that is loaded."""
    with contextlib.suppress(ValueError, OSError):
        package = importlib.util.find_spec("onnxruntime")
        if package is not None and package.origin is not None:
            for library in pathlib.Path(package.origin).parent.glob("capi/libonnxruntime.so*"):
                ctypes.CDLL(str(library))


def verify(
    model: Path,
    engine: Path | None = None,
    *,
    images: Path | Sequence[Path] = (),
    rtol: float | None = None,
    atol: float | None = None,
    layers: bool = False,
    ort_plugin: Path | None = None,
    **options: Unpack[Options],
) -> Verification:
    """Checks an engine file, or one built from `model`, against ONNX Runtime; with `images`, box by box.

    `layers` finds the first tensor inside the model that differs. A failed check is a result, not an error.
    """
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not 0 <= tolerance < math.inf:
            raise InvalidInputError(f"{name}={tolerance!r}: a tolerance must be finite, and not negative")
    pictures = [images] if isinstance(images, str | os.PathLike) else images
    _load_onnx_runtime()
    text = _core.verify(
        model=encode_path(model),
        engine=encode_path(engine or ""),
        images=[encode_path(picture) for picture in pictures],
        rtol=rtol,
        atol=atol,
        layers=bool(layers),
        ort_plugin=encode_path(ort_plugin or ""),
        options=convert(options),
    )
    report = json.loads(text)
    return Verification(report["passed"], report["conclusion"], report)
