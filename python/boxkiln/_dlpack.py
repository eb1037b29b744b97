"""Borrowing other libraries' tensors."""

import contextlib
import sys
from typing import Any, Protocol

from . import _core
from ._errors import InvalidInputError

# DLPack's kinds of memory.
_HOST = (1, 3)  # Ordinary and pinned.
_CUDA = (2, 13)  # Ordinary and managed.
# DLPack forbids 0 for the default stream, since that could mean either of CUDA's two.
_LEGACY_DEFAULT_STREAM = 1


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...


def device_of(tensor: SupportsDLPack) -> str:
    """As an engine names it."""
    kind, index = tensor.__dlpack_device__()
    if kind in _HOST:
        return "cpu"
    if kind in _CUDA:
        return f"cuda:{index}"
    raise InvalidInputError(
        f"the tensor is neither on the host nor on a CUDA device (DLPack device {int(kind)})"
    )


def borrow(tensor: Any, device: str, stream: int) -> _core.Lent:
    """The tensor's own memory. On a GPU, its owner makes `stream` wait for the work that writes it."""
    found = device_of(tensor)
    if found != device:
        raise InvalidInputError(f"the tensor is on {found}, but the engine runs on {device}")
    with contextlib.ExitStack() as stack:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(tensor, torch.Tensor):
            tensor = tensor.detach()
            if tensor.is_cuda:  # PyTorch lends only from its current device.
                stack.enter_context(torch.cuda.device(tensor.device))
        if device == "cpu":
            return _core.Lent(tensor.__dlpack__())
        return _core.Lent(tensor.__dlpack__(stream=stream or _LEGACY_DEFAULT_STREAM))
