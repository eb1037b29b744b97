import gc
import os
from pathlib import Path

import boxkiln
import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

PROGRAM = os.environ.get("BOXKILN_PROGRAM", Path(__file__).resolve().parents[2] / "build/bin/boxkiln")
MODELS = {
    "two": """(float[N, 4] x, int64[N, 2] at) => (float[N, 2] picked, bool[N, 4] positive) {
        picked = GatherElements<axis = 1>(x, at)
        zero = Constant<value_float = 0.0>()
        positive = Greater(x, zero)
    }""",
    "counted": "(float[5] x) => (int64[1, K] places) { places = NonZero(x) }",
    "plugged": """(float[1, 2, 1, 1] x) => (float[1, 2, 1, 1] y) <float[2] scales = {1, 2}> {
        y = mine.ChannelNorm(x, scales)
    }""",
}
X = np.arange(12, dtype=np.float32).reshape(3, 4) - 5
AT = np.array([[3, 0], [1, 1], [2, 0]])
PICKED = np.take_along_axis(X, AT, 1)


@pytest.fixture(scope="module")
def open_model(tmp_path_factory, device):
    def open_(name, **options):
        path = tmp_path_factory.mktemp("models") / "model.onnx"
        source = f'<ir_version: 8, opset_import: ["": 17, "mine": 1]> g {MODELS[name]}'
        onnx.save(onnx.parser.parse_model(source), path)
        return boxkiln.Engine(path, device=device, threads=1, **options)

    return open_


@pytest.fixture(scope="module")
def engine(open_model):
    return open_model("two", batch=3)


def test_a_network_gives_what_onnx_runtime_gives(model, device):
    onnxruntime = pytest.importorskip("onnxruntime")
    engine = boxkiln.Engine(model, device=device, threads=1)
    inputs = {"input.1": np.random.default_rng(0).random(engine.inputs[0].shape, np.float32)}
    expected = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, inputs)
    np.testing.assert_allclose(boxkiln.Context(engine).run(inputs)[0], expected[0], rtol=1e-3, atol=2e-4)


def test_an_engine_lists_its_tensors(engine, device):
    assert engine.inputs[1] == boxkiln.TensorInfo("at", np.dtype(np.int64), (3, 2), (1, 2), (3, 2))
    assert [(tensor.name, tensor.dtype, tensor.shape) for tensor in engine.outputs] == [
        ("picked", np.float32, (3, 2)),
        ("positive", np.bool_, (3, 4)),
    ]
    assert engine.outputs_for([(2, 4), (2, 2)])[0].shape == (2, 2)
    by_name = {"at": (2, 2), engine.inputs[0].name: (2, 4)}
    assert engine.outputs_for(by_name)[0].shape == (2, 2)
    buffers = boxkiln.Buffers(engine, by_name)
    assert [array.shape for array in buffers.inputs] == [(2, 4), (2, 2)]
    with pytest.raises(boxkiln.InvalidInputError, match="expected tensors named"):
        buffers.set_shapes({"at": (2, 2)})
    assert (engine.device.split(":")[0], engine.precision, engine.recipe) == (device, "fp32", None)


def test_host_arrays_may_have_any_layout_and_results_are_kept(engine):
    context = boxkiln.Context(engine)
    picked, positive = context.run({"at": AT.astype(">i8"), "x": np.asfortranarray(X)})
    context.run([-X, AT])
    del context
    np.testing.assert_array_equal(picked, PICKED)
    np.testing.assert_array_equal(positive, X > 0)


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ([X], "takes 2 inputs, but got 1"),
        ([X.astype(np.float64), AT], "'x' takes float32, but got float64"),
        ([X.astype(np.complex64), AT], "no tensor of complex64"),
        ([X[:, :3], AT], "'x' takes shape"),
        ({"x": X, "index": AT}, "named \\['x', 'at'\\]"),
        ([X, AT + 9], "picked|Gather"),
    ],
)
def test_bad_inputs_are_errors_and_the_context_goes_on(engine, inputs, words):
    context = boxkiln.Context(engine)
    with pytest.raises(boxkiln.InvalidInputError, match=words):
        context.run(inputs)
    np.testing.assert_array_equal(context.run([X, AT])[0], PICKED)


def test_buffers_are_the_memory_that_runs(engine):
    buffers, context = boxkiln.Buffers(engine), boxkiln.Context(engine)
    buffers.inputs[0][:], buffers.inputs[1][:] = X, AT
    output = buffers.outputs[0]
    context.run(buffers)
    np.testing.assert_array_equal(output, PICKED)

    buffers.set_batch(2)
    buffers.inputs[0][:] *= 2
    context.enqueue(buffers, 0)
    context.wait()
    np.testing.assert_array_equal(buffers.outputs[0], 2 * PICKED[:2])
    with pytest.raises(boxkiln.InvalidInputError, match="takes shape"):
        buffers.set_batch(4)

    del buffers, context
    gc.collect()
    np.testing.assert_array_equal(output[:2], 2 * PICKED[:2])


def test_raw_pointers_stand_for_tensors(engine):
    buffers, context = boxkiln.Buffers(engine), boxkiln.Context(engine)
    buffers.inputs[0][:], buffers.inputs[1][:] = X, AT
    context.run(buffers)
    inputs = [boxkiln.DeviceTensor(int(one), (1, one.shape[1]), one.dtype) for one in buffers.device_inputs]
    assert context.enqueue(inputs, buffers.device_outputs) == [(1, 2), (1, 4)]
    context.wait()
    assert buffers.device_inputs[1].nbytes == AT.nbytes
    with pytest.raises(boxkiln.InvalidInputError, match="pointer is null"):
        context.enqueue([boxkiln.DeviceTensor(0, X.shape, X.dtype), inputs[1]], buffers.device_outputs)


def test_own_tensors_are_written_in_place(engine, device):
    torch = pytest.importorskip("torch")
    context = boxkiln.Context(engine)
    inputs = [torch.from_numpy(array).to(device) for array in (X, AT)]
    outputs = {
        "positive": torch.zeros(3, 4, dtype=torch.bool).to(device),
        "picked": torch.zeros(9).to(device),
    }
    stream = torch.cuda.Stream() if device == "cuda" else None
    assert context.enqueue(inputs, outputs, stream=stream) == [(3, 2), (3, 4)]
    context.wait()
    assert outputs["picked"].tolist() == [*PICKED.ravel(), 0, 0, 0]
    for wrong, words in ((torch.zeros(5), "does not fit"), (torch.zeros(3, 3).T, "output 0: .*not dense")):
        with pytest.raises(boxkiln.InvalidInputError, match=words):
            context.enqueue(inputs, outputs | {"picked": wrong.to(device)}, stream=stream)


def test_a_read_only_array_is_never_written(engine):
    frozen = np.frombuffer(bytes(24), np.float32)
    with pytest.raises(boxkiln.InvalidInputError, match=r"read-only|is on cpu"):
        boxkiln.Context(engine).enqueue([X, AT], [frozen, np.zeros((3, 4), bool)])


def test_an_output_whose_size_depends_on_the_data(open_model):
    engine = open_model("counted")
    buffers, context = boxkiln.Buffers(engine), boxkiln.Context(engine)
    assert (engine.outputs[0].shape[1], buffers.outputs[0].size) == (-1, 0)
    buffers.inputs[0][:] = [0, 1, 0, 1, 1]
    context.run(buffers)
    assert buffers.outputs[0].tolist() == [[1, 3, 4]]
    assert context.run([np.zeros(5, np.float32)])[0].shape == (1, 0)


def test_data_files_are_found_or_every_place_is_named(tmp_path):
    (tmp_path / "b/ssd").mkdir(parents=True)
    (tmp_path / "b/ssd/dog.jpg").touch()
    found = boxkiln.find_data_file("dog.jpg", [tmp_path / "a", tmp_path / "b"], "ssd")
    assert Path(found) == tmp_path / "b/ssd/dog.jpg"
    with pytest.raises(boxkiln.InvalidInputError, match=r"b/cat\.jpg"):
        boxkiln.find_data_file("cat.jpg", tmp_path / "b")


def test_only_faults_of_the_system_are_tried_again(monkeypatch):
    pauses = []
    monkeypatch.setattr("time.sleep", pauses.append)

    def failing(*errors):
        left = list(errors)

        def action():
            if left:
                raise left.pop(0)
            return "done"

        return action

    busy = boxkiln.SystemFaultError("busy")
    assert boxkiln.retry(failing(busy, busy)) == "done"
    with pytest.raises(boxkiln.SystemFaultError):
        boxkiln.retry(failing(busy, busy), tries=2, pause=1)
    with pytest.raises(boxkiln.InvalidInputError):
        boxkiln.retry(failing(boxkiln.InvalidInputError("bad")))
    assert pauses == [0.25, 0.5, 1]


def test_a_plugin_serves_its_operator(open_model, tmp_path):
    with pytest.raises(boxkiln.Error, match=r"libmine\.so"):
        boxkiln.load_plugin(tmp_path / "libmine.so")
    boxkiln.load_plugin(Path(PROGRAM).parents[1] / "lib/libchannel_norm.so")
    (found,) = boxkiln.Context(open_model("plugged")).run([np.float32([3, 4]).reshape(1, 2, 1, 1)])
    np.testing.assert_allclose(found.ravel(), [0.6, 1.6], rtol=1e-4)
