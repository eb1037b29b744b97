"""What ONNX's node tests leave out, against ONNX Runtime: as a model, as an engine, and once converted."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.uniform(-2, 2, shape).astype(np.float32)


def levels(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape).astype(dtype)


def session(path):
    literal = onnxruntime.SessionOptions()
    literal.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    literal.log_severity_level = 3
    return onnxruntime.InferenceSession(path, literal)


@pytest.fixture
def write(tmp_path):
    def run(text, opset=21):
        header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
        onnx.save(onnx.parser.parse_model(header + text), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return run


@pytest.fixture
def run(boxkiln, device, tmp_path):
    """Gives the outputs, or with a status the message."""

    def run_model(model, inputs, status=0):
        options = []
        for name, array in inputs.items():
            np.save(tmp_path / f"{name}.npy", array)
            options += ["--input", f"{name}={tmp_path / name}.npy"]
        result = boxkiln("run", model, "--device", device, "--output-dir", tmp_path, *options, status=status)
        return result.stderr if status else [np.load(path) for path in sorted(tmp_path.glob("output_*"))]

    return run_model


@pytest.fixture
def check(boxkiln, device, run, tmp_path):
    def check_model(model, *feeds):
        engine, plain = tmp_path / "model.engine", tmp_path / "plain.onnx"
        boxkiln("build", model, "-o", engine, "--device", device)
        boxkiln("convert", engine, "-o", plain)
        for inputs in feeds:
            inputs = {name: np.asarray(value) for name, value in inputs.items()}
            expected = session(model).run(None, inputs)
            for outputs in run(engine, inputs), session(plain).run(None, inputs):
                for actual, wanted in zip(outputs, expected, strict=True):
                    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
                    if wanted.dtype.kind == "f":
                        np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-5)
                    else:
                        np.testing.assert_array_equal(actual, wanted)

    return check_model


GUARDED_GATHER = """
    g (float[N] x, int64 i) => (float y) {
        n = Size(x)
        inside = Less(i, n)
        y = If(inside) <then_branch = a () => (float r) { r = Gather(x, i) },
                        else_branch = b () => (float r) { r = ReduceSum<keepdims = 0>(x) }>
    }"""


def test_a_branch_that_is_not_taken_cannot_fail(write, check):
    check(write(GUARDED_GATHER), {"x": floats(3), "i": 1}, {"x": floats(3), "i": 7})


def test_a_branch_that_is_taken_names_its_fault(write, run):
    message = run(write(GUARDED_GATHER), {"x": floats(3), "i": np.array(-7)}, status=2)
    assert "node 'y' (If): node 'r' (Gather): index -7 is out of range" in message


def test_shapes_decide_a_branch_before_running(write, check, boxkiln, device):
    model = write("""
        g (float[N, 4] x) => (float[M] y) <int64[1] one = {1}, int64[1] first = {0}> {
            rows = Shape<end = 1>(x)
            lone = Equal(rows, one)
            y = If(lone) <then_branch = a () => (float[M] r) { r = Squeeze(x, first) },
                          else_branch = b () => (float[M] r) { r = ReduceMax<keepdims = 0>(x, one) }>
        }""")
    check(model, {"x": floats(1, 4)}, {"x": floats(3, 4)})
    profile = boxkiln("bench", model, "--device", device, "--shape", "3x4", "--runs", 1, "--profile").stdout
    assert "Reduce" in profile
    assert "If" not in profile


def test_bodies_nest_and_functions_hold_them(write, check):
    model = write("""
        g (float[2] x, int64 n) => (float[2] y, float[N, 2] all) <bool yes = {1}> {
            y, all = Loop(n, yes, x) <body = b (int64 i, bool c, float[2] v)
                                              => (bool d, float[2] w, float[2] s) {
                d = Identity(c)
                moved = local.Step<slope = 0.5>(v, i)
                w = Add(moved, x)
                s = Neg(w)
            }>
        }
        <domain: "local", opset_import: ["" : 21]>
        Step <slope> (a, k) => (b) {
            two = Constant<value_int = 2>()
            rest = Mod(k, two)
            odd = Cast<to = 9>(rest)
            b = If(odd) <then_branch = t () => (float[2] r) { r = LeakyRelu<alpha: float = @slope>(a) },
                         else_branch = e () => (float[2] r) { r = Neg(a) }>
        }""")
    check(model, *({"x": np.float32([-1, 3]), "n": n} for n in (5, 1, 0)))


HALVING = """
    g (float x) => (float y) <bool yes = {1}, float half = {0.5}, float one = {1}> {
        y = Loop("", yes, x) <body = b (int64 i, bool c, float v) => (bool d, float w) {
            w = Mul(v, half)
            d = Greater(w, one)
        }>
    }"""


def test_a_loop_ends_on_its_condition(write, check):
    check(write(HALVING), {"x": np.float32(100)})


def test_a_loop_without_end_is_an_error(write, run):
    message = run(write(HALVING), {"x": np.float32("inf")}, status=2)
    assert "node 'y' (Loop): it has not ended after 100000 rounds" in message


def test_scan_follows_axes_and_directions(write, check):
    model = write("""
        g (float[2, 3] s, float[2, 4, 3] x) => (float[2, 3] y, float[2, 3, 4] p, float[2, 4, 3] q) {
            y, p, q = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                                  scan_output_axes = [-1, 1], scan_output_directions = [0, 1],
                body = b (float[2, 3] a, float[2, 3] e) => (float[2, 3] n, float[2, 3] u, float[2, 3] v) {
                    n = Add(a, e)
                    u = Relu(n)
                    v = Mul(a, e)
                }>
        }""")
    check(model, {"s": floats(2, 3), "x": floats(2, 4, 3)})


def test_sequences_are_cut_edited_and_joined(write, check):
    model = write("""
        g (float[2, 7] x, int64 i) => (float[2, A] a, float[2, B] b, float[2, C] c, float[7, 2] d, int64 n)
          <int64 three = {3}, int64[2] parts = {2, 5}, int64 last = {-1}> {
            even = SplitToSequence<axis = 1>(x, three)
            a = SequenceAt(even, last)
            listed = SplitToSequence<axis = -1>(x, parts)
            longer = SequenceInsert(listed, a, i)
            b = ConcatFromSequence<axis = 1>(longer)
            made = SequenceConstruct(x, a, b)
            shorter = SequenceErase(made, i)
            c = SequenceAt(shorter, i)
            columns = SplitToSequence<axis = 1, keepdims = 0>(x)
            d = ConcatFromSequence<axis = 0, new_axis = 1>(columns)
            n = SequenceLength(even)
        }""")
    check(model, *({"x": floats(2, 7), "i": i} for i in (0, 1, -1)))


def test_pieces_must_add_up(write, run):
    model = write("""
        g (float[7] x) => (float[N] y) <int64[2] parts = {2, 4}, int64 first = {0}> {
            pieces = SplitToSequence(x, parts)
            y = SequenceAt(pieces, first)
        }""")
    assert "cannot reshape 7 to [6]" in run(model, {"x": floats(7)}, status=2)


class Collecting(torch.nn.Module):
    def forward(self, x):
        rows = []
        for index in range(x.size(0)):
            row = x[index]
            if bool(row.sum() > 0):
                rows.append(row[row > 0])
            else:
                rows.append(row)
        return torch.cat(rows)


def test_pytorch_collects_in_a_scripted_loop(check, tmp_path):
    path = tmp_path / "model.onnx"
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}, "opset_version": 17, "dynamo": False}
    torch.onnx.export(torch.jit.script(Collecting()), (torch.ones(3, 4),), path, **options)
    check(path, {"x": floats(5, 4)}, {"x": floats(1, 4)})


def test_pytorch_aligns_corners_with_the_rounded_size(run, tmp_path):
    layer = torch.nn.Upsample(scale_factor=0.6, mode="bilinear", align_corners=True)
    x = floats(1, 2, 7, 9)
    torch.onnx.export(layer, (torch.tensor(x),), tmp_path / "model.onnx", input_names=["x"], dynamo=False)
    np.testing.assert_allclose(run(tmp_path / "model.onnx", {"x": x})[0], layer(torch.tensor(x)), atol=1e-5)


def test_nothing_flows_through_layers(write, check):
    model = write("""
        g (float[5, 2, 4, 4] x, bool[5] keep, float[3, 2, 3, 3] w, float[3, 2] m)
          => (float[N, 2] y, float[N, 2] sums, int64[N] best, float[2] total)
          <int64[1] first = {0}, int64 zero = {0}> {
            rows = Compress<axis = 0>(x, keep)
            maps = Conv<pads = [1, 1, 1, 1]>(rows, w)
            pooled = MaxPool<kernel_shape = [4, 4]>(maps)
            flat = Flatten(pooled)
            logits = MatMul(flat, m)
            y = Softmax(logits)
            sums = CumSum(y, zero)
            best = ArgMax<axis = 1, keepdims = 0>(y)
            total = ReduceSum<keepdims = 0>(y, first)
        }""")
    inputs = {"x": floats(5, 2, 4, 4), "w": floats(3, 2, 3, 3), "m": floats(3, 2)}
    check(model, inputs | {"keep": np.zeros(5, bool)}, inputs | {"keep": np.arange(5) < 2})


def test_an_input_may_be_empty(write, check):
    model = write("""
        g (float[N, 4] boxes, float[2, 4] extra) => (float[N, 4] y, float[M, 4] all, float[4] total)
          <int64[1] first = {0}> {
            y = Sigmoid(boxes)
            all = Concat<axis = 0>(y, extra)
            total = ReduceSum<keepdims = 0>(y, first)
        }""")
    check(model, *({"boxes": floats(count, 4), "extra": floats(2, 4)} for count in (0, 3)))


def test_quantized_layers_take_a_scale_for_each_filter(write, check):
    model = write("""
        g (uint8[2, 4, 5, 6] x, int8[6, 2, 3, 3] w, int32[6] b, uint8[3, 3] m)
          => (uint8[2, 6, 3, 3] y, uint8[2, 6, 3, 3] z)
          <float xs = {0.02}, uint8 xz = {61}, float[6] ws = {0.01, 0.02, 0.03, 0.011, 0.021, 0.031},
           int8[6] wz = {0, 0, 0, 0, 0, 0}, float ys = {0.07}, uint8 yz = {120},
           float[3] ms = {0.011, 0.013, 0.017}, uint8[3] mz = {50, 60, 70}> {
            y = QLinearConv<group = 2, strides = [2, 2], pads = [1, 1, 1, 1]>(x, xs, xz, w, ws, wz, ys, yz, b)
            z = QLinearMatMul(y, ys, yz, m, ms, mz, ys, xz)
        }""")
    inputs = {
        "x": levels(np.uint8, 2, 4, 5, 6),
        "w": levels(np.int8, 6, 2, 3, 3),
        "m": levels(np.uint8, 3, 3),
    }
    check(model, inputs | {"b": levels(np.int8, 6).astype(np.int32)})


@pytest.mark.parametrize(
    ("node", "shapes"),
    [
        ('Einsum<equation = "b...ij,...jk->b...ik">(x0, x1)', [(2, 3, 1, 4, 5), (1, 2, 5, 6)]),
        ('Einsum<equation = "iji->j">(x0)', [(3, 2, 3)]),
        ("GlobalLpPool<p = 3>(x0)", [(2, 3, 4, 5)]),
        ("LRN<size = 3, alpha = 0.5>(x0)", [(2, 7, 3, 2)]),
        ("Hardmax<axis = -2>(x0)", [(2, 3, 4)]),
        ("MeanVarianceNormalization<axes = [1]>(x0)", [(2, 9, 4)]),
    ],
)
def test_single_nodes(write, check, node, shapes):
    ports = ", ".join(f"float{list(shape)} x{index}" for index, shape in enumerate(shapes))
    model = write(f"g ({ports}) => (float[] y) {{ y = {node} }}")
    check(model, {f"x{index}": floats(*shape) for index, shape in enumerate(shapes)})
