"""Models that were quantised elsewhere run on 8-bit levels, and give ONNX Runtime's results."""

import json

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic
from PIL import Image
from quantized_models import PICTURES, Writer, output_steps, quantize, run_literally, save_network

UNSIGNED = {"activation_type": QuantType.QUInt8}
OPERATORS = {"quant_format": QuantFormat.QOperator}
STYLES = {
    "signed": {},
    "unsigned_per_channel": {**UNSIGNED, "per_channel": True},
    "asymmetric_weights": {**UNSIGNED, "weight_type": QuantType.QUInt8},
    "symmetric_float_weights": {
        "per_channel": True,
        "extra_options": {
            "ActivationSymmetric": True,
            "AddQDQPairToWeight": True,
            "DedicatedQDQPair": True,
            "QuantizeBias": False,
        },
    },
    "own_domain": {"extra_options": {"UseQDQContribOps": True}},
    "operators_unsigned": {**OPERATORS, **UNSIGNED, "weight_type": QuantType.QUInt8},
    # ONNX Runtime's kernels need weights of seven bits where there is no VNNI.
    "operators_signed": {**OPERATORS, "per_channel": True, "reduce_range": True},
}
INPUTS = {"x": PICTURES[0]}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    return save_network(tmp_path_factory.mktemp("network") / "float.onnx")


@pytest.fixture(scope="module", params=STYLES)
def model(request, network):
    feeds = [{"x": picture} for picture in PICTURES]
    return quantize(network, network.with_name(f"{request.param}.onnx"), feeds, **STYLES[request.param])


def expect_same_levels(actual, model):
    """Sums in another order may fall on the other side of a tie."""
    for ours, theirs, step in zip(actual, run_literally(model, INPUTS), output_steps(model), strict=True):
        levels_apart = np.rint(abs(ours - theirs) / step)
        assert levels_apart.max() <= 1
        assert levels_apart.sum() <= 1 + levels_apart.size // 50


def int8_share(boxkiln, model, *options):
    engine = model.with_suffix(".engine")
    boxkiln("build", model, "-o", engine, "--force", *options)
    return json.loads(boxkiln("inspect", engine, "--json", *options[:2]).stdout)["int8_share"]


def test_the_levels_are_those_of_onnx_runtime(run_network, device, model):
    expect_same_levels(run_network(model, INPUTS, "--device", device), model)


def test_every_layer_is_int8_whatever_the_precision(boxkiln, device, model):
    for precision in ("fp32", "int8"):
        assert int8_share(boxkiln, model, "--device", device, "--precision", precision) == 1


def test_converting_keeps_the_quantisation(boxkiln, model, tmp_path):
    plain = tmp_path / "plain.onnx"
    boxkiln("convert", model, "-o", plain)
    onnx.checker.check_model(plain, full_check=True)
    assert {node.domain for node in onnx.load(plain).graph.node} == {""}
    expect_same_levels(run_literally(plain, INPUTS), model)
    assert int8_share(boxkiln, plain, "--device", "cpu") == 1


def test_dynamic_quantisation_gives_the_same_results(run_network, device, network, tmp_path):
    model = tmp_path / "dynamic.onnx"
    quantize_dynamic(network, model, weight_type=QuantType.QUInt8)
    kinds = {node.op_type for node in onnx.load(model).graph.node}
    assert {"DynamicQuantizeLinear", "ConvInteger", "MatMulInteger"} <= kinds
    actual = run_network(model, INPUTS, "--device", device)
    for ours, theirs in zip(actual, run_literally(model, INPUTS), strict=True):
        assert abs(ours - theirs).mean() < 1e-4 * abs(theirs).max()


def test_zero_points_may_be_casts_as_pytorch_writes_them(boxkiln, run_network, device, tmp_path):
    net = Writer()

    def rounded(value, steps, **axis):
        zeros = net.add("ConstantOfShape", net.add("Shape", net.constant(steps)))
        zeros = net.add("Cast", zeros, to=onnx.TensorProto.INT8)
        scale = net.add("Identity", net.constant(steps)), zeros
        return net.add("DequantizeLinear", net.add("QuantizeLinear", value, *scale, **axis), *scale, **axis)

    weights = rounded(net.weights(4, 3, 3, 3), np.float32([1, 2, 3, 4]) / 500, axis=0)
    output = net.add("Conv", rounded("x", np.float32(0.015)), weights)
    model = net.save(tmp_path / "model.onnx", PICTURES.shape[1:], [output])
    (actual,) = run_network(model, INPUTS, "--device", device)
    np.testing.assert_allclose(actual, run_literally(model, INPUTS)[0], atol=1e-5)
    assert int8_share(boxkiln, model, "--device", device) == 1


def test_scales_that_do_not_fit_name_their_node(boxkiln, tmp_path):
    net = Writer()
    scale = net.constant(np.float32([1, 2]))
    output = net.add("DequantizeLinear", net.add("QuantizeLinear", "x", scale), scale)
    model = net.save(tmp_path / "model.onnx", PICTURES.shape[1:], [output])
    message = boxkiln("bench", model, "--device", "cpu", status=2).stderr
    assert "node 'node_QuantizeLinear0' (QuantizeLinear): 2 scales do not fit axis 1" in message


def fastestdet_input(path):
    pixels = np.asarray(Image.open(path).convert("RGB").resize((352, 352), Image.BILINEAR))
    return {"input.1": np.float32(pixels[:, :, ::-1].transpose(2, 0, 1)[None] / 255)}


@pytest.mark.parametrize("style", ["signed", "operators_unsigned"])
def test_a_quantised_detector_is_recognised(boxkiln, run_network, device, corpus, tmp_path, style):
    original = corpus / "models/fastestdet.onnx"
    photo = corpus / "images/astronaut.png"
    feeds = [fastestdet_input(path) for path in sorted((corpus / "images").iterdir())]
    model = quantize(original, tmp_path / "model.onnx", feeds, **STYLES[style])

    # One tie spreads through so deep a network, until the levels differ by a part of the rounding noise.
    (theirs,) = run_literally(model, feeds[0])
    (ours,) = run_network(model, feeds[0], "--device", device)
    assert abs(ours - theirs).mean() < abs(theirs - run_literally(original, feeds[0])[0]).mean()

    result = boxkiln("detect", model, photo, "--device", device, "--json")
    assert "(recipe 'fastestdet')" in result.stderr
    best = json.loads(result.stdout)["detections"][0]
    wanted = json.loads((corpus / "expected/fastestdet.json").read_text())["images"][photo.name][
        "detections"
    ][0]
    assert best["class"] == wanted["class"]
    assert best["box"] == pytest.approx([wanted[corner] for corner in ("x1", "y1", "x2", "y2")], abs=30)
    assert int8_share(boxkiln, model, "--device", device) == 1
