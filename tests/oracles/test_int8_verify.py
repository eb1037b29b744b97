"""`verify` on INT8: a sound engine passes, and one that computes something else fails."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType
from PIL import Image
from quantized_models import PICTURES, quantize, save_network


def spoil(model, path, place, change):
    """Writes the model with a change to the weights of one of its convolutions."""
    spoilt = onnx.load(model)
    weights = [tensor for tensor in spoilt.graph.initializer if len(tensor.dims) == 4][place]
    weights.CopyFrom(numpy_helper.from_array(change(numpy_helper.to_array(weights)), weights.name))
    onnx.save(spoilt, path)
    return path


def reverse_inputs(weights):
    return np.ascontiguousarray(weights[:, ::-1])


@pytest.mark.parametrize(
    ("form", "weights"),
    [
        (QuantFormat.QDQ, QuantType.QInt8),
        (QuantFormat.QOperator, QuantType.QUInt8),
        (QuantFormat.QOperator, QuantType.QInt8),
    ],
)
def test_a_quantised_model_is_held_to_its_own_noise(boxkiln, device, tmp_path, form, weights):
    style = {
        "quant_format": form,
        "activation_type": QuantType.QUInt8,
        "weight_type": weights,
        "per_channel": True,
    }
    feeds = [{"x": picture} for picture in PICTURES]
    model = quantize(save_network(tmp_path / "float.onnx"), tmp_path / "int8.onnx", feeds, **style)
    engine, where = tmp_path / "int8.engine", ("--device", device)
    boxkiln("build", model, "-o", engine, "--precision", "int8", *where)
    report = json.loads(boxkiln("verify", engine, "--json", "--layers", *where).stdout)
    assert "one grey level of noise" in report["int8_measure"]
    assert report["layers"]["first_difference"] is None

    other = spoil(model, tmp_path / "other.onnx", 1, reverse_inputs)
    result = boxkiln("verify", other, "--engine", engine, "--layers", *where, status=1)
    assert "tensors differ" in result.stdout
    assert re.search("first difference: node '(node_Conv3|c2_)", result.stdout)


def test_a_calibrated_engine_is_held_to_the_float_model(boxkiln, corpus, device, tmp_path):
    model, engine = corpus / "models/fastestdet.onnx", tmp_path / "int8.engine"
    Image.new("RGB", (64, 64), "grey").save(blank := tmp_path / "blank.png")
    where, pictures = ("--device", device), ("--image", corpus / "images/bus.jpg", blank)
    calibration = ("--precision", "int8", "--calibrate", corpus / "coco-mini/val2017")
    boxkiln("build", model, "-o", engine, *calibration, *where)
    assert "a blank picture" in boxkiln("verify", engine, *where).stdout
    assert "the tensors agree, and so do" in boxkiln("verify", engine, *pictures, *where).stdout
    assert "tensors differ" in boxkiln("verify", engine, "--rtol", 0, "--atol", 1e-3, *where, status=1).stdout

    other = spoil(model, tmp_path / "other.onnx", 3, reverse_inputs)
    assert "tensors differ" in boxkiln("verify", other, "--engine", engine, *where, status=1).stdout
    assert "FAILED" in boxkiln("verify", other, "--engine", engine, *pictures, *where, status=1).stdout
