"""A stand-in for a GPU's tensor, with which what a GPU would be told can be checked on any machine."""

import ctypes

CUDA = 2


class PretendedTensor:
    """Host memory that says through DLPack that it is a device's."""

    def __init__(self, array, index=0, kind=CUDA):
        self.array = array
        self.ndim = array.ndim
        self.device = kind, index
        self.streams = []

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        capsule = self.array.__dlpack__()
        signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        # In a DLTensor the device follows the data's address.
        (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))[:] = self.device
        return capsule
