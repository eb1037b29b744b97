"""Models quantised by ONNX Runtime's own tools, and its results for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

PICTURES = np.random.default_rng(1).uniform(-1, 2, (4, 1, 3, 24, 20)).astype(np.float32)


class Writer:
    def __init__(self):
        self.nodes = []
        self.constants = []
        self.random = np.random.default_rng(0)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape, depth=50):
        return self.constant(self.random.normal(0.1 / depth, (2 / depth) ** 0.5, shape).astype(np.float32))

    def add(self, kind, *inputs, **attributes):
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], f"node_{name}", **attributes))
        return name

    def conv(self, data, channels, filters, kernel, group=1, stride=1):
        depth = channels // group
        weights = self.weights(filters, depth, kernel, kernel, depth=depth * kernel**2)
        window = {"pads": [kernel // 2] * 4, "strides": [stride] * 2, "group": group}
        return self.add("Conv", data, weights, self.weights(filters), **window)

    def save(self, path, shape, outputs):
        graph = helper.make_graph(
            self.nodes,
            "network",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path


def save_network(path):
    """Has what detectors and classifiers are made of, and gives a map, features and classes."""
    net = Writer()
    x = net.add("Relu", net.conv("x", 3, 16, 3))
    x = net.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = net.add("Relu", net.add("Add", net.conv(x, 16, 16, 3), x))
    deep = net.add("LeakyRelu", net.conv(x, 16, 16, 3, group=16, stride=2), alpha=0.1)
    deep = net.conv(deep, 16, 24, 1)
    deep = net.add("Mul", deep, net.add("Sigmoid", deep))
    wide = net.add("Resize", deep, "", net.constant(np.float32([1, 1, 2, 2])), mode="nearest")
    # The mean of an even number of levels would often be a tie.
    smooth = net.add("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    head = net.conv(net.add("Concat", wide, smooth, axis=1), 40, 10, 1)
    pooled = net.add("Flatten", net.add("GlobalAveragePool", deep))
    features = net.add("Gemm", pooled, net.weights(32, 24), net.weights(32), transB=1)
    classes = net.add("Softmax", net.add("MatMul", features, net.weights(32, 12)))
    return net.save(path, PICTURES.shape[1:], [head, features, classes])


def quantize(model, path, feeds, **options):
    remaining = iter(feeds)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(remaining, None)

    quantization.quantize_static(model, path, Reader(), **options)
    return path


def run_literally(model, inputs):
    """Without the optimiser, whose 8-bit kernels saturate on some processors."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options).run(None, inputs)


def output_steps(model):
    graph = onnx.load(model).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    return [float(constants[makers[port.name].input[1]]) for port in graph.output]
