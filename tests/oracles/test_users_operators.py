"""The example plugin serves a UFF node, and is verified against a custom operator of ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import PROGRAM
from uff_files import Node, encode

PLUGIN = Path(PROGRAM).parent.parent / "lib/libchannel_norm.so"
ORT_PLUGIN = PLUGIN.with_name("libort_channel_norm.so")


@pytest.mark.parametrize("order", ["nhwc", "nchw"])
def test_a_uff_node_gets_its_channels_second(run_network, device, tmp_path, order):
    x = np.random.default_rng(0).uniform(-1, 1, (3, 7, 6, 4)).astype(np.float32)
    scales = np.array([1, -2, 3, 0.5], np.float32)
    pool = {"func": "max", "kernel": [1, 1], "strides": [1, 1], "inputs_orders": ["N+C"]}
    nodes = [
        Node("x", "Input", [], {"shape": [1, *x.shape[1:]]}),
        Node("features", "Pool", ["x"], pool),
        Node("scales", "Const", [], {"values": scales}),
        Node("normal", "_ChannelNorm", ["features", "scales"], {"epsilon_u_int": 2}),
        Node("MarkOutput_0", "MarkOutput", ["normal"]),
    ]
    (tmp_path / "model.uff").write_bytes(encode(nodes))
    buffer = x if order == "nhwc" else x.transpose(0, 3, 1, 2)
    options = ["--plugin", PLUGIN, "--device", device, "--input-order", order]
    (found,) = run_network(tmp_path / "model.uff", {"x": buffer}, *options)
    wanted = x / np.sqrt(np.square(x).sum(-1, keepdims=True) + 2) * scales
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)


@pytest.fixture
def verify_with_epsilon(boxkiln, device, tmp_path):
    def verify(epsilon, *options, status):
        model, engine = tmp_path / "model.onnx", tmp_path / "model.engine"
        text = f"""
            <ir_version: 8, opset_import: ["" : 17, "example" : 1]>
            g (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) <float[3] scales = {{1, -2, 3}}> {{
                grown = Exp(x)
                y = example.ChannelNorm <epsilon = {epsilon}> (grown, scales)
            }}"""
        onnx.save(onnx.parser.parse_model(text), model)
        common = ("--plugin", PLUGIN, "--device", device)
        boxkiln("build", model, "-o", engine, *common)
        return boxkiln("verify", model, "--engine", engine, *common, *options, status=status)

    return verify


def test_an_engine_is_verified_with_a_plugin_on_each_side(verify_with_epsilon):
    report = verify_with_epsilon(1e-10, "--ort-plugin", ORT_PLUGIN, status=0).stdout
    assert "PASSED" in report and f"with the plugin {ORT_PLUGIN}" in report


def test_plugins_that_disagree_fail_and_the_node_is_named(verify_with_epsilon):
    report = verify_with_epsilon(2.0, "--ort-plugin", ORT_PLUGIN, "--layers", status=1).stdout
    assert "first difference: node 'y' (example::ChannelNorm)" in report


def test_verifying_with_no_plugin_for_onnx_runtime_asks_for_one(verify_with_epsilon):
    message = verify_with_epsilon(1e-10, status=2).stderr
    assert "ChannelNorm" in message and "--ort-plugin" in message
