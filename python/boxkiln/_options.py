"""The keywords that Engine, Detector, build and verify share."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, get_args

from . import _core
from ._errors import InvalidInputError
from ._paths import Path, encode_path

if TYPE_CHECKING:
    from ._recipe import Recipe

# In the order of the C++ enumerations.
Precision: TypeAlias = Literal["fp32", "tf32", "fp16", "int8"]
InputOrder: TypeAlias = Literal["nchw", "nhwc", "nc"]
Tactics: TypeAlias = Literal["all", "own"]
ChannelOrder: TypeAlias = Literal["rgb", "bgr"]

Shapes: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]]


class RecipeChanges(TypedDict, total=False):
    score: float | None
    iou: float | None
    agnostic: bool | None
    labels: Path | Sequence[str] | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    network_channels: ChannelOrder | None


class Options(RecipeChanges, total=False):
    """The command line's options, as keywords. None leaves one unset."""

    device: str | None
    threads: int | None
    ignore_plans: bool | None
    precision: Precision | None
    workspace: int | None
    batch: int | None
    shape: Shapes | None
    min_shape: Shapes | None
    max_shape: Shapes | None
    output_names: Sequence[str] | None
    input_order: InputOrder | None
    tactics: Tactics | None
    keep_fp32: Sequence[str] | None
    calibrate: Path | None
    calibration_cache: Path | None
    max_drop: float | None
    recipe: Recipe | Path | None


def _one_of(choices: Any) -> Callable[[Any], int]:
    names = get_args(choices)

    def convert(value: Any) -> int:
        if value not in names:
            raise ValueError(f"expected one of {', '.join(names)}")
        return names.index(value)

    return convert


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise TypeError("expected True or False")
    return bool(value)


def _number(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("expected a finite number")
    return float(value)


def _triple(values: Any) -> list[float]:
    if len(values) != 3:
        raise ValueError("expected three numbers")
    return [_number(value) for value in values]


def _names(values: Any) -> list[str]:
    names = [values] if isinstance(values, str) else list(values)
    if isinstance(values, Mapping | Set) or not all(isinstance(name, str) for name in names):
        raise TypeError("expected a list of names")
    return names


def _shapes(value: Any) -> list[tuple[str, list[int]]]:
    named = value.items() if isinstance(value, Mapping) else [("", value)]
    shapes = [(name, [operator.index(size) for size in shape]) for name, shape in named]
    if not all(shape and 0 < min(shape) <= max(shape) < 2**31 for _, shape in shapes):
        raise ValueError("expected positive sizes, such as (1, 3, 640, 640)")
    return shapes


def _batch(value: Any) -> int:
    if not 1 <= operator.index(value) <= 65536:
        raise ValueError("expected a whole number from 1 to 65536")
    return operator.index(value)


def _recipe(value: Any) -> _core.Recipe:
    native = getattr(value, "_native", None)
    if not isinstance(native, _core.Recipe):
        raise TypeError("expected a Recipe, a preset's name or a file")
    return native


_CONVERTERS: dict[str, Callable[[Any], object]] = {
    "device": lambda device: str(device).encode(),  # A torch.device prints as we name it.
    "threads": operator.index,
    "ignore_plans": _flag,
    "precision": _one_of(Precision),
    "workspace": operator.index,
    "batch": _batch,
    "shape": _shapes,
    "min_shape": _shapes,
    "max_shape": _shapes,
    "output_names": _names,
    "input_order": _one_of(InputOrder),
    "tactics": _one_of(Tactics),
    "keep_fp32": _names,
    "calibrate": encode_path,
    "calibration_cache": encode_path,
    "max_drop": _number,
    "recipe": _recipe,
    "recipe_name": encode_path,
    "score": _number,
    "iou": _number,
    "agnostic": _flag,
    "mean": _triple,
    "std": _triple,
    "network_channels": _one_of(ChannelOrder),
    "labels": encode_path,
    "class_names": _names,
}


def _native_key(name: str, value: object) -> str:
    """Two options are either a file or the thing itself."""
    if isinstance(value, str | os.PathLike):
        return "recipe_name" if name == "recipe" else name
    return "class_names" if name == "labels" else name


def convert(
    options: Mapping[str, object], allowed: Collection[str] = Options.__optional_keys__
) -> _core.Options:
    converted = {}
    for name, value in options.items():
        if name not in allowed:
            raise TypeError(f"there is no option '{name}' here, only {', '.join(sorted(allowed))}")
        if value is None:
            continue
        key = _native_key(name, value)
        try:
            converted[key] = _CONVERTERS[key](value)
        except TypeError as error:
            raise TypeError(f"{name}={value!r}: {error}") from None
        except ValueError as error:
            raise InvalidInputError(f"{name}={value!r}: {error}") from None
    return _core.Options(converted)
