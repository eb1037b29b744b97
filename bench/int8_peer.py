"""Quantises a model by ONNX Runtime's own tool, into the form that it runs fastest on this processor."""

import argparse
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization


def int8_instructions() -> list[str]:
    flags = set(re.findall(r"\w+", Path("/proc/cpuinfo").read_text()))
    names = {"avx512_vnni": "AVX-512 VNNI", "avx_vnni": "AVX VNNI", "amx_int8": "AMX"}
    return [name for flag, name in names.items() if flag in flags]


class PictureFeed(quantization.CalibrationDataReader):
    def __init__(self, pictures: np.ndarray) -> None:
        self.feeds = [{"pictures": pictures}]

    def get_next(self) -> dict[str, np.ndarray] | None:
        return self.feeds.pop() if self.feeds else None


def float_layers(model: Path) -> list[str]:
    """The convolutions and matrix products that are left in float once ONNX Runtime has optimised."""
    options, optimised = onnxruntime.SessionOptions(), model.with_suffix(".optimised.onnx")
    options.optimized_model_filepath, options.log_severity_level = str(optimised), 3
    onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    nodes = onnx.load(optimised).graph.node
    return [node.name for node in nodes if re.fullmatch("(Fused|NhwcFused)?(Conv|Gemm|MatMul)", node.op_type)]


def quantise(model: Path, pictures: np.ndarray, output: Path) -> None:
    quantization.quantize_static(
        model,
        output,
        PictureFeed(pictures),
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
        per_channel=True,
        # Without VNNI its sums of two products saturate, unless the weights have 7 bits.
        reduce_range=not int8_instructions(),
    )
    if layers := float_layers(output):
        raise SystemExit(f"{output}: ONNX Runtime runs {len(layers)} layers in float, such as {layers[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "pictures", "output"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    quantise(arguments.model, np.load(arguments.pictures), arguments.output)


if __name__ == "__main__":
    main()
