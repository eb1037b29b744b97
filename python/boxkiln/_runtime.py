"""Running an engine's bare network."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
import numpy.typing as npt

from . import _core
from ._dlpack import SupportsDLPack
from ._engine import Engine, Shapes, in_order
from ._errors import InvalidInputError
from ._tensors import DeviceTensor, Place, place_in_device_memory, place_of_array

_OnDevice: TypeAlias = DeviceTensor | SupportsDLPack
DeviceTensors: TypeAlias = Sequence[_OnDevice] | Mapping[str, _OnDevice]


def _handle_of(stream: Any = None) -> int:
    if stream is None:
        return 0
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        return int((protocol() if callable(protocol) else protocol)[1])
    for name in ("cuda_stream", "handle", "ptr"):  # PyTorch, PyCUDA and CuPy.
        if hasattr(stream, name):
            return int(getattr(stream, name))
    try:
        return operator.index(stream)
    except TypeError:
        raise TypeError(f"expected a CUDA stream or its handle, got {type(stream).__name__}") from None


class Buffers:
    """Pinned host memory and device memory for each of an engine's inputs and outputs. On a CPU they are one.

    They have the shapes that the engine is tuned for, unless `shapes` gives one for each input.
    """

    def __init__(self, engine: Engine, shapes: Shapes | None = None) -> None:
        self._ports = engine.inputs
        self._native = _core.Buffers(
            engine._native, None if shapes is None else in_order(shapes, self._ports)
        )

    def set_shapes(self, shapes: Shapes) -> None:
        """For the next calls. A tensor keeps its memory and contents unless it outgrows them."""
        self._native.set_shapes(in_order(shapes, self._ports))

    def set_batch(self, batch: int) -> None:
        """The same, changing only the first axis of each input that may vary there."""
        self._native.set_batch(batch)

    @property
    def inputs(self) -> tuple[npt.NDArray[Any], ...]:
        """The host memory itself, in the current shapes."""
        return tuple(self._native.on_host(False))

    @property
    def outputs(self) -> tuple[npt.NDArray[Any], ...]:
        """The same. One whose size depends on the data is empty until a call has filled it."""
        return tuple(self._native.on_host(True))

    @property
    def device_inputs(self) -> tuple[DeviceTensor, ...]:
        return tuple(DeviceTensor(*place) for place in self._native.on_device(False))

    @property
    def device_outputs(self) -> tuple[DeviceTensor, ...]:
        return tuple(DeviceTensor(*place) for place in self._native.on_device(True))


class Context:
    """Working memory for an engine's bare network. Its calls run one after another, from any thread."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._inputs = engine.inputs
        self._native = _core.Context(engine._native)

    @overload
    def run(self, inputs: Buffers, /) -> None: ...
    @overload
    def run(
        self, inputs: Sequence[npt.ArrayLike] | Mapping[str, npt.ArrayLike], /
    ) -> list[npt.NDArray[Any]]: ...
    def run(
        self, inputs: Buffers | Sequence[npt.ArrayLike] | Mapping[str, npt.ArrayLike], /
    ) -> list[npt.NDArray[Any]] | None:
        """Runs to the end: from host arrays to new ones, or from a Buffers' inputs to its outputs."""
        if isinstance(inputs, Buffers):
            self._native.run_buffers(inputs._native, None)
            return None
        arrays = [np.asarray(array) for array in in_order(inputs, self._inputs)]
        arrays = [np.require(array, array.dtype.newbyteorder("="), ["C", "A"]) for array in arrays]
        return self._native.run_arrays([place_of_array(array) for array in arrays])

    @overload
    def enqueue(self, buffers: Buffers, /, stream: object = None) -> None: ...
    @overload
    def enqueue(
        self, inputs: DeviceTensors, outputs: DeviceTensors, /, stream: object = None
    ) -> list[tuple[int, ...]]: ...
    def enqueue(self, inputs: Any, /, *rest: Any, **named: Any) -> list[tuple[int, ...]] | None:
        """Puts a run on a CUDA stream, by default CUDA's default one. A CPU does the work at once.

        Buffers are copied to the device and back. Your own tensors stay on it, and the results' shapes are
        returned. Keep the memory alive, and leave it alone, until the stream has finished with it.
        """
        if isinstance(inputs, Buffers):
            self._native.run_buffers(inputs._native, _handle_of(*rest, **named))
            return None
        return self._enqueue_tensors(inputs, *rest, **named)

    def _enqueue_tensors(
        self, inputs: DeviceTensors, outputs: DeviceTensors, stream: object = None
    ) -> list[tuple[int, ...]]:
        handle = _handle_of(stream)
        owners: list[object] = []
        sources = self._places(in_order(inputs, self._inputs), "input", handle, owners)
        ports = self._engine.outputs if isinstance(outputs, Mapping) else []
        targets = self._places(in_order(outputs, ports), "output", handle, owners)
        return [tuple(shape) for shape in self._native.enqueue(sources, targets, handle)]

    def wait(self) -> None:
        """Blocks until all that was enqueued is done, and raises if it met a fault."""
        self._native.wait()

    def _places(
        self, tensors: Sequence[_OnDevice], role: str, stream: int, owners: list[object]
    ) -> list[Place]:
        places = []
        for index, tensor in enumerate(tensors):
            try:
                place, owner = place_in_device_memory(
                    tensor, self._engine.device, stream, is_written=role == "output"
                )
            except InvalidInputError as error:
                raise InvalidInputError(f"{role} {index}: {error}") from None
            places.append(place)
            owners.append(owner)
        return places
