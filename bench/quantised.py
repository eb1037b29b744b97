"""Writes the INT8 benchmark's networks as ONNX with a free batch axis, in float and in Q/DQ form."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from networks import NETWORKS, Network
from onnx import helper, numpy_helper
from torch import nn
from torchvision.models.resnet import BasicBlock, Bottleneck

BRANCH_GAIN = 0.2


def damped(architecture: Callable[[], nn.Module]) -> nn.Module:
    """Weak residual branches, as training leaves them. Strong random ones drown the results in rounding."""
    module = architecture()
    for block in module.modules():
        if isinstance(block, BasicBlock | Bottleneck):
            nn.init.constant_((block.bn3 if isinstance(block, Bottleneck) else block.bn2).weight, BRANCH_GAIN)
    return module


DAMPED = {
    name: replace(NETWORKS[name], architecture=partial(damped, NETWORKS[name].architecture))
    for name in ("resnet50", "detectnet")
}


def is_quantised(node: onnx.NodeProto, graph: onnx.GraphProto) -> bool:
    """Every layer but the stem, whose three channels gain nothing."""
    return node.op_type in ("Conv", "Gemm") and node.input[0] != graph.input[0].name


def quantised_inputs(graph: onnx.GraphProto) -> list[tuple[onnx.NodeProto, int]]:
    """Each layer's data and each residual, as a node and a place among its inputs."""
    layers = [(node, 0) for node in graph.node if is_quantised(node, graph)]
    return layers + [(node, 1) for node in graph.node if node.op_type == "Add"]


def measure_ranges(
    model: onnx.ModelProto, names: set[str], pictures: np.ndarray
) -> dict[str, tuple[float, float]]:
    tapped = onnx.ModelProto()
    tapped.CopyFrom(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(tapped.SerializeToString(), options, ["CPUExecutionProvider"])
    tensors = session.run(list(names), {model.graph.input[0].name: pictures})
    return {name: (tensor.min(), tensor.max()) for name, tensor in zip(names, tensors, strict=True)}


def add_constants(graph: onnx.GraphProto, owner: str, **arrays: np.ndarray) -> list[str]:
    tensors = [numpy_helper.from_array(array, f"{owner}_{role}") for role, array in arrays.items()]
    graph.initializer.extend(tensors)
    return [tensor.name for tensor in tensors]


def activation_pair(graph: onnx.GraphProto, name: str, least: float, most: float) -> list[onnx.NodeProto]:
    element = np.uint8 if least >= 0 else np.int8
    step = np.array(max(-least, most) / np.iinfo(element).max, np.float32)
    constants = add_constants(graph, name, step=step, zero=np.zeros((), element))
    return [
        helper.make_node("QuantizeLinear", [name, *constants], [f"{name}_levels"]),
        helper.make_node("DequantizeLinear", [f"{name}_levels", *constants], [f"{name}_rounded"]),
    ]


def quantised_weights(graph: onnx.GraphProto, name: str) -> onnx.NodeProto:
    """Takes the float weights out of the graph. Output channels must be their first axis."""
    place = [tensor.name for tensor in graph.initializer].index(name)
    weights = numpy_helper.to_array(graph.initializer.pop(place))
    steps = abs(weights).max(tuple(range(1, weights.ndim)), keepdims=True) / np.float32(127)
    levels, zeros = np.rint(weights / steps).astype(np.int8), np.zeros(len(steps), np.int8)
    constants = add_constants(graph, name, levels=levels, steps=steps.ravel(), zeros=zeros)
    return helper.make_node("DequantizeLinear", constants, [name], axis=0)


def quantise(model: onnx.ModelProto, pictures: np.ndarray) -> None:
    """Places Q/DQ pairs as TensorRT's tools do, with the ranges that these pictures reach."""
    graph = model.graph
    inputs = quantised_inputs(graph)
    ranges = measure_ranges(model, {node.input[place] for node, place in inputs}, pictures)
    for node, place in inputs:
        node.input[place] += "_rounded"
    nodes = []
    for node in graph.node:
        if is_quantised(node, graph):
            nodes.append(quantised_weights(graph, node.input[1]))
        nodes.append(node)
        if node.output[0] in ranges:
            nodes += activation_pair(graph, node.output[0], *ranges[node.output[0]])
    graph.ClearField("node")
    graph.node.extend(nodes)


def write_models(network: Network, stem: Path) -> tuple[Path, Path]:
    """The float model's file, and the quantised one's."""
    plain, quantised = Path(f"{stem}.onnx"), Path(f"{stem}_int8.onnx")
    network.export(network.make(), plain)
    model = onnx.load(plain)
    quantise(model, network.pictures(1).numpy())
    onnx.save(model, quantised)
    return plain, quantised


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--networks", nargs="+", choices=list(DAMPED), default=list(DAMPED))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.networks:
        write_models(DAMPED[name], arguments.folder / name)


if __name__ == "__main__":
    main()
