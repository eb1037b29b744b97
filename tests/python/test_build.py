import json
import pickle

import boxkiln
import numpy as np
import pytest

onnx = pytest.importorskip("onnx")


def test_it_writes_the_engine_that_the_command_would(command, model, photo, device, tmp_path):
    path = tmp_path / "a.engine"
    stages = []
    options = {"device": device, "precision": "fp16", "batch": 2, "workspace": 64 << 20, "score": 0.4}
    engine = boxkiln.build(model, path, progress=lambda *stage: stages.append(stage), **options)
    assert (engine.precision, engine.inputs[0].max_shape[0], stages[-1]) == ("fp16", 2, ("building", 2, 2))
    flags = ("--device", device, "--precision", "fp16", "--batch", 2, "--workspace", "64MiB", "--score", 0.4)
    assert "up to date" in command("build", model, "-o", path, *flags).stdout
    assert 0.4 < boxkiln.Detector(path, device=device)(photo).scores.min() < 0.65


def test_it_keeps_what_is_up_to_date_and_what_is_no_engine(model, tmp_path, caplog):
    path = tmp_path / "a.engine"
    path.write_text("notes")
    with pytest.raises(boxkiln.InvalidInputError, match="not a Boxkiln engine"):
        boxkiln.build(model, path, device="cpu")
    assert path.read_text() == "notes"
    boxkiln.build(model, path, device="cpu", force=True)
    written = path.stat().st_ino
    boxkiln.build(model, path, device="cpu")
    assert path.stat().st_ino == written
    assert "up to date" in caplog.text


def test_shapes_and_outputs_can_be_chosen(corpus):
    engine = boxkiln.Engine(
        corpus / "models/yunet_n_dynamic.onnx",
        device="cpu",
        shape=np.array([1, 3, 64, 96]),
        min_shape={"input": (1, 3, 32, 32)},
        max_shape=[2, 3, 128, 128],
        output_names=["bbox_32"],
    )
    (only,) = engine.inputs
    assert (only.min_shape, only.shape, only.max_shape) == ((1, 3, 32, 32), (1, 3, 64, 96), (2, 3, 128, 128))
    assert [(tensor.name, tensor.shape) for tensor in engine.outputs] == [("bbox_32", (1, 6, 4))]


def test_int8_is_calibrated(command, corpus, tmp_path):
    model, path = corpus / "models/ultraface_rfb_320.onnx", tmp_path / "a.engine"
    options = {"device": "cpu", "threads": 1, "precision": "int8"}
    engine = boxkiln.build(model, path, calibrate=corpus / "images", max_drop=1, **options)
    assert engine.precision == "int8"
    assert json.loads(command("inspect", path, "--json", "--device", "cpu").stdout)["int8_share"] > 0
    assert len(boxkiln.Detector(engine)(corpus / "images/astronaut.png")) == 1
    with pytest.raises(boxkiln.InvalidInputError, match=r"absent\.cache"):
        boxkiln.Engine(model, calibration_cache=tmp_path / "absent.cache", **options)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"precission": "fp16"}, TypeError, "no option 'precission'"),
        ({"precision": "half"}, ValueError, "precision='half': expected one of fp32"),
        ({"batch": 0}, ValueError, "batch=0"),
        ({"batch": 1.5}, TypeError, "batch=1.5"),
        ({"workspace": -1}, ValueError, "workspace"),
        ({"threads": 2**40}, ValueError, "threads"),
        ({"shape": (1, 3, 0, 8)}, ValueError, "positive sizes"),
        ({"score": float("nan")}, ValueError, "score=nan"),
        ({"score": 7}, ValueError, "score"),
        ({"mean": (1, 2)}, ValueError, "three numbers"),
        ({"labels": {"a", "b"}}, TypeError, "a list of names"),
        ({"recipe": 3}, TypeError, "expected a Recipe"),
        ({"keep_fp32": ["no such layer"], "precision": "fp16"}, ValueError, "no such layer"),
        ({"device": "tpu"}, boxkiln.InvalidInputError, "unknown device 'tpu'"),
        ({"device": "cuda:99"}, boxkiln.SystemFaultError, "cuda|NVIDIA|CUDA"),
    ],
)
def test_a_bad_option_is_named(model, options, error, words):
    with pytest.raises(error, match=words):
        boxkiln.Engine(model, **{"device": "cpu"} | options)


def test_errors_keep_their_kind_across_processes(tmp_path):
    source = """<ir_version: 8, opset_import: ["": 17, "mine": 1]>
        g (float[1] x) => (float[1] y) { y = mine.Odd(x) }"""
    onnx.save(onnx.parser.parse_model(source), tmp_path / "odd.onnx")
    with pytest.raises(boxkiln.UnsupportedError, match="Odd") as raised:
        boxkiln.Engine(tmp_path / "odd.onnx", device="cpu")
    assert type(pickle.loads(pickle.dumps(raised.value))) is boxkiln.UnsupportedError


def test_verify_passes_a_right_engine_as_the_command_does(command, model, photo, device):
    result = boxkiln.verify(model, images=photo, device=device, threads=1)
    printed = json.loads(command("verify", model, "--image", photo, "--json", "--device", device).stdout)
    assert result
    assert (result.conclusion, list(result.report)) == (printed["conclusion"], list(printed))
    assert {box["verdict"] for box in result.report["inputs"][0]["boxes"]} == {"same"}


def test_verify_fails_another_model_s_engine(model, tmp_path):
    changed = onnx.load(model)
    weights = next(tensor for tensor in changed.graph.initializer if len(tensor.dims) == 4)
    weights.CopyFrom(onnx.numpy_helper.from_array(-onnx.numpy_helper.to_array(weights), weights.name))
    onnx.save(changed, tmp_path / "changed.onnx")
    boxkiln.build(tmp_path / "changed.onnx", tmp_path / "changed.engine", device="cpu")
    assert boxkiln.verify(tmp_path / "changed.engine", device="cpu", threads=1)
    result = boxkiln.verify(model, tmp_path / "changed.engine", device="cpu", threads=1, layers=True)
    assert not result
    assert result.report["layers"]["first_difference"]["op"] == "Conv"
    assert boxkiln.verify(model, tmp_path / "changed.engine", device="cpu", threads=1, atol=1e6)
