"""Builds and runs object detectors, on an NVIDIA GPU or a CPU.

found = boxkiln.Detector("model.onnx")("street.jpg")
"""

from . import _core
from ._detector import Detections, Detector, draw_detections
from ._engine import Engine, TensorInfo, build
from ._errors import Error, InvalidInputError, SystemFaultError, UnsupportedError
from ._helpers import find_data_file, load_plugin, retry
from ._options import Options
from ._pictures import read_image, write_image
from ._recipe import Recipe
from ._runtime import Buffers, Context
from ._tensors import DeviceTensor
from ._verify import Verification, verify

__version__: str = _core.version()

__all__ = [
    "Buffers",
    "Context",
    "Detections",
    "Detector",
    "DeviceTensor",
    "Engine",
    "Error",
    "InvalidInputError",
    "Options",
    "Recipe",
    "SystemFaultError",
    "TensorInfo",
    "UnsupportedError",
    "Verification",
    "build",
    "draw_detections",
    "find_data_file",
    "load_plugin",
    "read_image",
    "retry",
    "verify",
    "write_image",
]
