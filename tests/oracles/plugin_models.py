"""Writes models that hold TensorRT's plugins, and runs them."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def untyped(names):
    return [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names]


def save_model(path, nodes, inputs, outputs, constants=None):
    """`inputs` gives a shape for each name."""
    graph = helper.make_graph(
        nodes,
        "plugins",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in inputs.items()],
        untyped(outputs),
        [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), path)


def run_node(boxkiln, device, folder, op, inputs, output_count, status=0, **attributes):
    """The outputs of one node, or the error message if it is meant to fail."""
    names = [f"in{index}" for index in range(len(inputs))]
    outputs = [f"out{index}" for index in range(output_count)]
    node = helper.make_node(op, names, outputs, "tail", **attributes)
    shapes = {name: value.shape for name, value in zip(names, inputs, strict=True)}
    save_model(folder / "node.onnx", [node], shapes, outputs)
    arguments = ["run", "node.onnx", "--device", device, "--output-dir", "."]
    for name, value in zip(names, inputs, strict=True):
        np.save(folder / name, value.astype(np.float32))
        arguments += ["--input", f"{name}={name}.npy"]
    result = boxkiln(*arguments, cwd=folder, status=status)
    return result.stderr if status else [np.load(folder / f"output_{at}.npy") for at in range(output_count)]


def save_recipe(path, preset, **sections):
    path.write_text(json.dumps({"version": 1, "preset": preset, **sections}))
    return path


def detections_of(result):
    """For each picture, rows of class, score and box."""
    return [
        np.array([[it["class"], it["score"], *it["box"]] for it in json.loads(line)["detections"]]).reshape(
            -1, 6
        )
        for line in result.stdout.splitlines()
    ]


def expect_corpus_boxes(result, images):
    """`images` is the table of that name in one of the corpus's files of expected boxes."""
    for found, image in zip(detections_of(result), images.values(), strict=True):
        keys = ("class", "score", "x1", "y1", "x2", "y2")
        expected = np.array([[it[key] for key in keys] for it in image["detections"]]).reshape(-1, 6)
        expected[:, 2:] = expected[:, 2:].clip(0, [image["width"], image["height"]] * 2)
        np.testing.assert_allclose(found[:, :2], expected[:, :2], atol=2e-3)
        np.testing.assert_allclose(found[:, 2:], expected[:, 2:], atol=0.1)
