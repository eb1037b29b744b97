from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, SupportsInt

import numpy as np
import numpy.typing as npt

from ._dlpack import SupportsDLPack, borrow
from ._errors import InvalidInputError


@dataclass(frozen=True, init=False)
class DeviceTensor:
    """Someone else's dense, row-major tensor in the engine's device memory, which on a CPU is any memory.

    Nothing can check a raw pointer, and it keeps nothing alive.
    """

    pointer: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __init__(self, pointer: SupportsInt, shape: Sequence[int], dtype: npt.DTypeLike) -> None:
        object.__setattr__(self, "pointer", int(pointer))
        object.__setattr__(self, "shape", tuple(map(operator.index, shape)))
        object.__setattr__(self, "dtype", np.dtype(dtype))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __int__(self) -> int:
        return self.pointer


Place = tuple[int, Sequence[int], str]
"""What the extension takes: an address, a shape and a type."""


def place_of_array(array: npt.NDArray[Any]) -> Place:
    return array.ctypes.data, array.shape, array.dtype.name


def _is_dense(shape: Sequence[int], strides: Sequence[int]) -> bool:
    return 0 in shape or all(
        size == 1 or strides[axis] == math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)
    )


def place_in_device_memory(
    tensor: DeviceTensor | SupportsDLPack, device: str, stream: int, *, is_written: bool
) -> tuple[Place, object]:
    """Where a tensor is, with no copy, and what keeps it there."""
    if isinstance(tensor, DeviceTensor):
        return (tensor.pointer, tensor.shape, tensor.dtype.name), tensor
    if isinstance(tensor, np.ndarray) and device == "cpu":
        if not (tensor.flags.c_contiguous and tensor.flags.aligned and tensor.dtype.isnative):
            raise InvalidInputError("the array is not dense and row-major")
        if is_written and not tensor.flags.writeable:
            raise InvalidInputError("the array is read-only")
        return place_of_array(tensor), tensor
    if not hasattr(tensor, "__dlpack__"):
        raise TypeError(f"expected a DeviceTensor or a tensor with __dlpack__, got {type(tensor).__name__}")
    lent = borrow(tensor, device, stream)
    if not _is_dense(lent.shape, lent.strides):
        raise InvalidInputError("the tensor is not dense and row-major; make it contiguous")
    return (lent.pointer, lent.shape, lent.dtype), lent
