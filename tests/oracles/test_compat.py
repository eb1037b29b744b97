"""Each form of `boxkiln compat` takes the old command line and does what its native command does."""

import json
import re
import shlex
import struct

import mmdet_models
import numpy as np
import onnx
import onnxruntime
import pytest
import uff_files
from onnx import helper
from PIL import Image
from plugin_models import detections_of
from quantized_models import Writer, quantize
from test_detectnet import Scene, assert_matched

TENSORRT_PLAN = b"ftrt" + bytes(60)
ETLT = b"\x07\x00\x00\x00input_1" + bytes(range(200))


@pytest.fixture
def here(boxkiln, device, tmp_path):
    """Runs a command line in the test's folder, on the device."""

    def run(line, status=0):
        result = boxkiln(*shlex.split(line), f"--device={device}", status=status, cwd=tmp_path)
        assert "one at a time" not in result.stderr
        return result

    return run


def native_commands(result):
    return re.findall(r"the native command is: boxkiln (.*)", result.stderr)


def stored(here, engine):
    return json.loads(here(f"inspect {engine} --json").stdout)


def write_classifier(path, batch=1, seed=0):
    """Its Reshape has the batch built in."""
    constants = {
        "w": np.random.default_rng(seed).normal(size=(4, 3, 3, 3)).astype(np.float32),
        "rows": np.array([-1 if isinstance(batch, str) else batch, 144]),
    }
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x:0", "w"], ["c"]), helper.make_node("Reshape", ["c", "rows"], ["y"])],
        "classifier",
        [helper.make_tensor_value_info("x:0", onnx.TensorProto.FLOAT, [batch, 3, 8, 8])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)],
        [onnx.numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)


def write_noise(path, height, width):
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)).save(path)


def printed_rows(result):
    """The labels, and rows of a score and a box."""
    rows = re.findall(r"^  (.+) ([\d.]+) \[(.*)\]$", result.stdout, re.MULTILINE)
    return [row[0] for row in rows], np.array([[row[1], *row[2].split(", ")] for row in rows], float)


def test_the_forms_are_listed_and_a_missing_gpu_is_named(boxkiln, tmp_path):
    for form in ("uff", "onnx", "peoplenet", "mmdet", "tlt-converter", "trtexec"):
        assert form in boxkiln("compat", "--help").stdout
        assert form in boxkiln("compat", "caffe", status=2).stderr
        assert f"boxkiln compat {form}" in boxkiln("compat", form, "--help").stdout
    write_classifier(tmp_path / "m.onnx")
    result = boxkiln("compat", "onnx", "-o", "m.onnx", "-t", "m.trt", cwd=tmp_path)
    on_cpu = "planned for cpu" in result.stdout
    assert ("no usable GPU" in result.stderr) == on_cpu
    timed = boxkiln("compat", "trtexec", "--onnx=m.onnx", "--duration=0", status=3 * on_cpu, cwd=tmp_path)
    assert ("--device=cpu" in timed.stderr) == on_cpu


def test_uff_builds_an_ssd_that_the_peoplenet_script_can_run(here, corpus, tmp_path):
    nodes = uff_files.fill_dump(corpus / "uff/ssd_mobilenet_v1_coco.pbtxt")
    (tmp_path / "ssd.uff").write_bytes(uff_files.encode(nodes))
    assert "--recipe ssd" in native_commands(here("compat uff -i ssd.uff -b 2"))[0]
    engine = stored(here, "engine.buf")
    assert engine["inputs"][0]["shape"] == [2, 3, 300, 300]
    assert [output["name"] for output in engine["outputs"]] == ["NMS", "NMS_1"]

    photo = corpus / "images/crowd.jpg"
    wanted = here(f"detect engine.buf {photo} --score 0.5")
    assert printed_rows(wanted)[0]
    assert here(f"compat peoplenet --engine engine.buf -i {photo}").stdout == wanted.stdout
    # This is another plan, for another batch, so it may round the last printed digit the other way.
    labels, rows = printed_rows(here(f"compat peoplenet --engine ssd.uff -i {photo}"))
    wanted_labels, wanted_rows = printed_rows(wanted)
    assert labels == wanted_labels
    assert abs(np.rint((rows - wanted_rows) * [1000, 10, 10, 10, 10])).max() <= 1


def test_uff_names_the_real_inputs_and_refuses_other_precisions(here, corpus):
    assert "Input" in here(f"compat uff --input {corpus}/uff/all_cnn.uff", status=2).stderr
    assert "expected 32 or 16" in here("compat uff -i ssd.uff --precision 8", status=2).stderr


def test_onnx_rebatches_skips_and_rebuilds(here, tmp_path):
    write_classifier(tmp_path / "m.onnx")
    line = "compat onnx --onnx_file m.onnx --trt_file m.trt --model_data_type 32 --batch_size 3"
    (native,) = native_commands(here(line))
    assert native.startswith("build m.onnx --precision fp32 --workspace 256MiB --batch 3 -o m.trt")
    assert "up to date" in here(line).stdout

    write_classifier(tmp_path / "m.onnx", seed=1)
    assert "built m.trt" in here(line).stdout
    images = np.random.default_rng(0).normal(size=(3, 3, 8, 8)).astype(np.float32)
    np.save(tmp_path / "x.npy", images)
    here("run m.trt --input x.npy --output-dir .")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    wanted = np.concatenate([session.run(None, {"x:0": image[None]})[0] for image in images])
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), wanted, atol=1e-4)
    assert "PASSED" in here("verify m.trt").stdout


def test_onnx_keeps_a_fixed_batch_and_old_engines_and_fails_on_a_missing_model(here, tmp_path):
    write_classifier(tmp_path / "m.onnx", batch=4)
    (tmp_path / "m.trt").write_bytes(TENSORRT_PLAN)
    assert "--force" in here("compat onnx -o m.onnx -t m.trt -b 4", status=2).stderr
    assert (tmp_path / "m.trt").read_bytes() == TENSORRT_PLAN
    assert (
        "warning: the model keeps its own batch" in here("compat onnx -o m.onnx -t m.trt -b 2 --force").stderr
    )
    engine = stored(here, "m.trt")
    assert (engine["inputs"][0]["shape"], engine["precision"]) == ([4, 3, 8, 8], "fp16")
    assert "missing.onnx" in here("compat onnx -o missing.onnx -t m.trt", status=2).stderr


@pytest.mark.parametrize("height", [544, 554])
def test_the_converter_and_the_peoplenet_script_find_every_box(here, tmp_path, height):
    scene = Scene(tmp_path, 1, height, 960)
    outputs = "output_cov/Sigmoid,output_bbox/BiasAdd"
    built = here(f"compat tlt-converter -k tlt_encode -d 3,{height},960 -o {outputs} detectnet.onnx")
    assert "-k has no effect" in built.stderr
    assert stored(here, "saved.engine")["inputs"][0]["max_shape"] == [16, 3, height, 960]
    expected = scene.expected(0, "greedy", [0.5] * 3)
    assert_matched(detections_of(here("detect saved.engine 0.png --score 0.5 --json"))[0], expected)

    (tmp_path / "saved.engine").rename(tmp_path / "peoplenet.engine")
    result = here("compat peoplenet -i 0.png -o boxes.png")
    labels, rows = printed_rows(result)
    assert sorted(labels) == sorted(("person", "bag", "face")[int(row[0])] for row in expected)
    assert abs(rows[:, None] - expected[:, 1:]).max(-1).min(0).max() < 0.08
    drawn = np.asarray(Image.open(tmp_path / "boxes.png")) != np.asarray(Image.open(tmp_path / "0.png"))
    for left, top, right, bottom in expected[:, 2:].astype(int):
        assert drawn[top : bottom + 1, left : right + 1].any()
    assert printed_rows(here("compat peoplenet --input 0.png --engine detectnet.onnx"))[0] == labels


def test_the_converter_takes_profiles_and_explains_what_it_cannot_do(here, tmp_path):
    write_classifier(tmp_path / "m.onnx", batch="n")
    here("compat tlt-converter m.onnx -p x,1x3x8x8,2x3x8x8,4x3x8x8 -t fp16 -e m.engine -w 1000000 -s")
    engine = stored(here, "m.engine")
    assert (engine["inputs"][0]["shape"][0], engine["inputs"][0]["max_shape"][0]) == (2, 4)
    assert not engine["recipe"]
    (tmp_path / "m.etlt").write_bytes(ETLT)
    for arguments, words in {
        "-k key m.etlt": "ONNX release",
        "m.onnx -o nothing": "'y'",
        "m.onnx -p y,1x3x8x8,1x3x8x8,1x3x8x8": "'x:0'",
        "m.onnx -p x,1x3x8x8": "NAME,MIN,OPT,MAX",
        "m.onnx -d 3,8": "C,H,W",
        "m.onnx -d 3,9,8": "declared as",
        "m.onnx -t int8": "give a calibration cache with -c FILE",
        "m.onnx -t int8 -c m.etlt": "not a TensorRT calibration cache",
    }.items():
        assert words in here(f"compat tlt-converter {arguments}", status=2).stderr


def test_the_peoplenet_script_explains_engines_that_it_cannot_use(here, tmp_path):
    write_noise(tmp_path / "a.png", 8, 8)
    assert "peoplenet.engine" in here("compat peoplenet -i a.png -o b.png", status=2).stderr
    (tmp_path / "peoplenet.engine").write_bytes(TENSORRT_PLAN)
    assert "TensorRT plan" in here("compat peoplenet -i a.png -o b.png", status=2).stderr
    write_classifier(tmp_path / "m.onnx")
    assert (
        "neither a DetectNet nor an SSD" in here("compat peoplenet -i a.png --engine m.onnx", status=2).stderr
    )


def test_mmdet_stores_its_flags_as_the_recipe(here, tmp_path):
    mmdet_models.export(mmdet_models.OneStage(), tmp_path / "m.onnx", size=(128, 128))
    assert "cannot have shape 1x3x400x600" in here("compat mmdet m.onnx", status=2).stderr
    here("compat mmdet m.onnx --shape 128")
    recipe = stored(here, "tmp.trt")["recipe"]
    assert recipe["input"]["channels"] == "rgb"
    assert recipe["input"]["mean"] == pytest.approx([123.675, 116.28, 103.53])
    here("compat mmdet m.onnx --shape 128 128 --to-rgb --mean 1 -2 3 --std 4 5 6 --workspace-size 2")
    changed = stored(here, "tmp.trt")["recipe"]["input"]
    assert (changed["channels"], changed["mean"], changed["std"]) == ("bgr", [1, -2, 3], [4, 5, 6])
    for flags, words in {
        "--shape 1 2 3": "--shape",
        "--show": "--input-img",
        "--dataset x": "wider_face",
    }.items():
        assert words in here(f"compat mmdet m.onnx {flags}", status=2).stderr


def test_mmdet_verifies_and_shows(here, tmp_path):
    mmdet_models.export(mmdet_models.OneStage(), tmp_path / "m.onnx", "boxes")
    write_noise(tmp_path / "a.png", 128, 160)
    result = here("compat mmdet m.onnx --trt-file m.trt --shape 128 160 --input-img a.png --verify --show")
    assert "PASSED" in result.stdout
    assert re.search("rtol 1e-3 and atol 1e-5 (held|did not hold)", result.stdout)
    assert "--score 0.35" in native_commands(result)[1]
    assert "a-verify.png" in result.stderr
    assert Image.open(tmp_path / "a-verify.png").width >= 2 * 160

    for name in ("a-boxes.png", "a-boxes-2.png"):
        assert name in here("detect m.trt a.png --show").stderr
        assert Image.open(tmp_path / name).size == (160, 128)


@pytest.mark.parametrize("style", ["tensorrt", "onnxruntime", "boxes"])
@pytest.mark.parametrize("model", [mmdet_models.OneStage, mmdet_models.TwoStage])
def test_mmdet_exports_can_be_rebatched(here, tmp_path, model, style):
    mmdet_models.export(model(), tmp_path / "m.onnx", style)
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (2, 128, 160, 3), np.uint8)):
        Image.fromarray(pixels).save(tmp_path / f"{index}.png")
    here("compat onnx -o m.onnx -t m.trt -m 32 -b 2")
    alone, together = (
        detections_of(here(f"detect {name} 0.png 1.png --recipe mmdet --score 0.05 --json"))
        for name in ("m.onnx", "m.trt")
    )
    for found, wanted in zip(together, alone, strict=True):
        assert_matched(found, wanted)


def test_trtexec_builds_times_and_reports(here, tmp_path):
    write_classifier(tmp_path / "m.onnx", batch="n")
    shapes = "--minShapes=\"'x:0':1x3x8x8\" --optShapes=x:0:2x3x8x8 --maxShapes=x:0:4x3x8x8"
    built = here(
        f"compat trtexec --onnx=m.onnx --saveEngine=m.plan --noTF32 {shapes} --memPoolSize=workspace:64 "
        "--explicitBatch --useDLACore=0 --calib=x --buildOnly"
    )
    assert "--workspace 64MiB" in native_commands(built)[0]
    assert all(f"--{flag} has no effect" in built.stderr for flag in ("explicitBatch", "useDLACore", "calib"))
    assert "Performance summary" not in built.stdout

    images = np.random.default_rng(0).normal(size=(3, 3, 8, 8)).astype(np.float32)
    images.tofile(tmp_path / "x.bin")
    result = here(
        "compat trtexec --loadEngine=m.plan --shapes=x:0:3x3x8x8 --warmUp=0 --duration=0 --iterations=20 "
        "--percentile=80 --loadInputs=\"'x:0':x.bin\" --exportOutput=out.json --dumpProfile "
        "--exportProfile=profile.json --exportLayerInfo=layers.json"
    )
    lines = result.stdout.splitlines()
    assert lines[0].startswith("&&&& RUNNING TensorRT.trtexec [Boxkiln")
    assert lines[-1].startswith("&&&& PASSED TensorRT.trtexec [Boxkiln")
    assert result.stdout.count("Average on 10 runs") == 2
    assert float(re.search(r"=== Performance summary ===\n.*Throughput: (\S+) qps", result.stdout)[1]) > 0
    for name in ("Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency"):
        figures = ", ".join(
            rf"{it} = \S+ ms" for it in ("min", "max", "mean", "median", r"percentile\(80%\)")
        )
        assert re.search(f"] {name}: {figures}", result.stdout)
    (output,) = json.loads((tmp_path / "out.json").read_text())
    wanted = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x:0": images})[0]
    assert output["dimensions"] == "3x144"
    np.testing.assert_allclose(output["values"], wanted.ravel(), atol=1e-4)
    layers = json.loads((tmp_path / "layers.json").read_text())["Layers"]
    assert len(json.loads((tmp_path / "profile.json").read_text())) == len(layers) + 1


@pytest.mark.parametrize(
    "line",
    [
        "trtexec --onnx=m.onnx --int8 --fp16 --calib=cal.bin --saveEngine=m.plan --duration=0 --warmUp=0",
        "trtexec --onnx=m.onnx --best --calib=cal.bin --saveEngine=m.plan --skipInference",
        "tlt-converter m.onnx -t int8 -c cal.bin -m 1 -e m.plan",
        "tlt-converter m.onnx -t int8 -m 1 -e m.plan",
    ],
)
def test_a_calibration_cache_gives_int8_its_scales(here, run_network, device, tmp_path, line):
    net = Writer()
    model = net.save(tmp_path / "m.onnx", [1, 32, 8, 8], [net.conv("x", 32, 32, 3)])
    step = 1 / 127
    (tmp_path / "cal.bin").write_text(f"TRT-8601-EntropyCalibration2\nx: {struct.pack('>f', step).hex()}\n")
    here(f"compat {line}")
    assert stored(here, "m.plan")["int8_share"] == 1
    # Half of these are beyond the cache's range, so only its scale gives this result.
    x = np.random.default_rng(0).uniform(-2, 2, (1, 32, 8, 8)).astype(np.float32)
    (wanted,) = onnxruntime.InferenceSession(model).run(None, {"x": x.clip(-1, 1)})
    (actual,) = run_network(tmp_path / "m.plan", {"x": x}, "--device", device)
    assert abs(actual - wanted).max() < 0.02 * abs(wanted).max()


def test_trtexec_uses_a_models_own_scales_and_invents_none(here, tmp_path):
    write_classifier(tmp_path / "m.onnx")
    quantize(tmp_path / "m.onnx", tmp_path / "q.onnx", [{"x:0": np.ones((1, 3, 8, 8), np.float32)}])
    result = here("compat trtexec --onnx=q.onnx --int8 --calib=other.bin --saveEngine=q.plan --skipInference")
    assert "other.bin is not used" in result.stderr
    assert stored(here, "q.plan")["int8_share"] == 1
    here("compat trtexec --loadEngine=q.plan --int8 --skipInference")
    assert "--best means fp16" in here("compat trtexec --onnx=m.onnx --best --skipInference").stderr


def test_trtexec_takes_the_uff_flags(here, corpus):
    model = corpus / "uff/all_cnn.uff"
    output = stored(here, f"{model} --shape 1x1x28x28")["outputs"][0]["name"]
    flags = f"--uffInput=input_layer_1,28,28,1 --uffNHWC --output={output} --maxBatch=4 --batch=2"
    result = here(f"compat trtexec --uff={model} {flags} --fp16 --saveEngine=m.plan --duration=0 --warmUp=0")
    assert "a batch of 2" in result.stdout
    assert stored(here, "m.plan")["inputs"][0]["max_shape"][0] == 4


def test_trtexec_fails_with_its_marker(here, tmp_path):
    write_classifier(tmp_path / "m.onnx")
    (tmp_path / "old.plan").write_bytes(TENSORRT_PLAN)
    for flags, words in {
        "--onnx=m.onnx --fp61": "Unknown option: --fp61",
        "--onnx m.onnx": "attached with =",
        "--fp16": "--onnx=FILE",
        "--onnx=m.onnx --int8": "give a calibration cache with --calib=FILE",
        "--onnx=m.onnx --int8 --calib=lost.cache": "lost.cache",
        "--deploy=a.prototxt": "Caffe",
        "--loadEngine=old.plan": "TensorRT plan",
        "--onnx=m.onnx --saveEngine=old.plan": "--force",
        "--onnx=m.onnx --shapes=y:1x3x8x8": "'x:0'",
        "--onnx=m.onnx --duration=-1": "negative",
        "--onnx=m.onnx --loadInputs=\"'x:0':old.plan\"": "takes 768",
    }.items():
        result = here(f"compat trtexec {flags}", status=2)
        assert words in result.stderr
        assert result.stdout.splitlines()[-1].startswith("&&&& FAILED TensorRT.trtexec")
    assert (tmp_path / "old.plan").read_bytes() == TENSORRT_PLAN
