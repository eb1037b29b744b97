from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, get_args

import numpy as np

from . import _core
from ._errors import InvalidInputError
from ._options import Options, Precision, convert
from ._paths import Path, encode_path
from ._recipe import Recipe

if TYPE_CHECKING:
    from typing_extensions import Unpack

_T = TypeVar("_T")
Shapes: TypeAlias = Sequence[Sequence[int]] | Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of the network. A size of -1 is free, or one that only a run will tell."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    min_shape: tuple[int, ...]
    """The range that an input may take; empty for an output."""
    max_shape: tuple[int, ...]


def in_order(values: Sequence[_T] | Mapping[str, _T], ports: list[TensorInfo]) -> Sequence[_T]:
    if isinstance(values, Mapping):
        names = [port.name for port in ports]
        if set(values) != set(names):
            raise InvalidInputError(f"expected tensors named {names}, but got {list(values)}")
        return [values[name] for name in names]
    if not isinstance(values, Sequence):
        raise TypeError(f"expected a list of tensors, or a dict of them by name, got {type(values).__name__}")
    return values


def _describe(tensors: list[tuple[str, str, list[int], list[int], list[int]]]) -> list[TensorInfo]:
    return [
        TensorInfo(name, np.dtype(dtype), tuple(shape), tuple(least), tuple(most))
        for name, dtype, shape, least, most in tensors
    ]


class Engine:
    """A network, ready for one device. It is immutable, and threads may share it.

    `model` is an ONNX, UFF or engine file, or hf://OWNER/NAME[/FILE]. Downloads and plans are cached.
    """

    def __init__(self, model: Path, **options: Unpack[Options]) -> None:
        self._native = _core.open(encode_path(model), convert(options), False)

    @classmethod
    def _of(cls, native: _core.Engine) -> Engine:
        engine = cls.__new__(cls)
        engine._native = native
        return engine

    @property
    def inputs(self) -> list[TensorInfo]:
        return _describe(self._native.inputs())

    @property
    def outputs(self) -> list[TensorInfo]:
        """For the shapes that the engine is tuned for."""
        # Working them out runs the passes, which is too slow for a loop.
        if not hasattr(self, "_outputs"):
            self._outputs = _describe(self._native.outputs(None))
        return list(self._outputs)

    def outputs_for(self, input_shapes: Shapes) -> list[TensorInfo]:
        return _describe(self._native.outputs(in_order(input_shapes, self.inputs)))

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._native.device

    @property
    def precision(self) -> Precision:
        names: tuple[Precision, ...] = get_args(Precision)
        return names[self._native.precision]

    @property
    def recipe(self) -> Recipe | None:
        """The one that the engine stores."""
        stored = self._native.recipe
        return Recipe.from_json(stored) if stored else None

    def __repr__(self) -> str:
        return f"<boxkiln.Engine {self.precision} on {self.device}>"


def build(
    model: Path,
    output: Path,
    *,
    force: bool = False,
    progress: Callable[[str, int, int], object] | None = None,
    **options: Unpack[Options],
) -> Engine:
    """Plans a model for a device and writes an engine file, whole or not at all.

    An engine that is up to date is kept, and a file that is no engine is refused, unless `force` is set.
    `progress(stage, done, total)` ends the build if it raises.
    """
    source, target = encode_path(model), encode_path(output)
    return Engine._of(_core.build(source, target, convert(options), bool(force), progress))
