"""`detect --resume`, after real signals."""

import json
import re
import resource
import shutil
import signal
import subprocess
import time

import detect_jobs
import onnx
import pytest
from conftest import PROGRAM
from detect_jobs import contents_of, lines_of, number_of, write_picture, write_video
from pycocotools.coco import COCO

PICTURES = 4000
FILES = ["-o", "out/r.jsonl", "-o", "out/r.json", "-o", "out/r.csv"]
FOLDERS = ["--yolo", "out/labels", "-o", "out/drawn"]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    return [*detect_jobs.write_model(tmp_path_factory.mktemp("model")), "--device", "cpu", "--json"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number in range(PICTURES):
        write_picture(folder / f"{number % 3}/{number:04}.png", number)
    (folder / "0/0000 bad.png").write_text("no picture")
    return str(folder)


def results_saved(folder):
    places = list(folder.glob("out/.*resume")) + list(folder.glob("out/*/.*resume"))
    return json.loads(places[0].read_text().splitlines()[0])["results"] if places else 0


def stop_part_way(arguments, folder, stop):
    """Lets it run past a checkpoint and a little further. Returns its notices."""
    before = results_saved(folder)
    with detect_jobs.start(arguments, folder) as process:
        pause = 0.05
        while results_saved(folder) == before:
            assert process.stdout.read(4096), process.stderr.read()
            time.sleep(pause := 1.1 * pause)
        process.stdout.read(16384)
        process.send_signal(stop)
        notices = process.communicate()[1]
    assert process.returncode == -stop, notices
    return notices


def results_in(folder):
    return {name: data for name, data in contents_of(folder / "out").items() if not name.endswith(".resume")}


@pytest.mark.parametrize(
    ("outputs", "stops"),
    [
        (FILES, [signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM]),
        (FOLDERS, [signal.SIGINT, signal.SIGKILL]),
    ],
    ids=["files", "folders"],
)
def test_kills_lose_and_repeat_nothing(boxkiln, command, photos, tmp_path, outputs, stops):
    arguments = [*command, photos, *outputs]
    boxkiln(*arguments, cwd=tmp_path, status=1)
    wanted = results_in(tmp_path)
    shutil.rmtree(tmp_path / "out")
    for stop in stops:
        stop_part_way([*arguments, "--resume"], tmp_path, stop)
    last = boxkiln(*arguments, "--resume", cwd=tmp_path, status=1)
    done = int(re.search(r"resuming after (\d+)", last.stderr)[1])
    assert done > 0 and len(last.stdout.splitlines()) == PICTURES - done
    assert results_in(tmp_path) == wanted


def test_a_kill_at_any_moment(boxkiln, command, photos, tmp_path):
    arguments = [*command[:-1], f"{photos}/1", *FILES]
    begun = time.monotonic()
    boxkiln(*arguments, cwd=tmp_path)
    seconds, wanted = time.monotonic() - begun, results_in(tmp_path)
    for tenths in range(12):
        shutil.rmtree(tmp_path / "out")
        with detect_jobs.start(arguments, tmp_path) as process:
            time.sleep(seconds * tenths / 10)
            process.kill()
        boxkiln(*arguments, "--resume", cwd=tmp_path)
        assert results_in(tmp_path) == wanted


def test_ctrl_c_leaves_whole_files(command, photos, tmp_path):
    assert "--resume" in stop_part_way([*command, photos, *FILES], tmp_path, signal.SIGINT)
    count = len(lines_of((tmp_path / "out/r.jsonl").read_text()))
    assert 0 < count < PICTURES
    assert len(COCO(tmp_path / "out/r.json").imgs) == count


def test_a_run_goes_on_after_a_full_disk(boxkiln, command, photos, tmp_path):
    arguments = [*command[:-1], photos, "-o", "r.jsonl"]

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    full = subprocess.run([PROGRAM, *arguments], cwd=tmp_path, preexec_fn=limit_files, capture_output=True)
    assert full.returncode == 3 and b"r.jsonl: cannot write it" in full.stderr
    boxkiln(*arguments, "--resume", cwd=tmp_path, status=1)
    assert sorted(map(number_of, lines_of((tmp_path / "r.jsonl").read_text()))) == list(range(PICTURES))


@pytest.mark.parametrize("draws", [False, True])
def test_videos_go_on_from_their_frames(boxkiln, command, tmp_path, draws):
    counts = {"a.mkv": 2500, "b.mkv": 60, "c.mkv": 2500}
    for name, count in counts.items():
        write_video(tmp_path / name, count)
    arguments = [*command, *counts, *FILES, *(FOLDERS if draws else []), "--resume"]
    for stop in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        stop_part_way(arguments, tmp_path, stop)
    assert 0 < len(boxkiln(*arguments, cwd=tmp_path).stdout.splitlines()) < sum(counts.values())

    lines = lines_of((tmp_path / "out/r.jsonl").read_text())
    for name, count in counts.items():
        found = [(line["frame"], line["time"], number_of(line)) for line in lines if line["source"] == name]
        assert found == [(number, number / 25, number) for number in range(count)]
        if draws:
            assert detect_jobs.count_frames(tmp_path / "out/drawn" / name) == count
            assert len(contents_of(tmp_path / "out/labels" / name)) == count
    coco = json.loads((tmp_path / "out/r.json").read_text())
    assert [(each["file_name"], each["frame"]) for each in coco["images"]] == [
        (line["source"], line["frame"]) for line in lines
    ]
    assert [each["id"] for each in coco["annotations"]] == list(range(1, 2 * len(lines) + 1))
    assert (tmp_path / "out/r.csv").read_text().count("\n") == 1 + 2 * len(lines)


def test_another_run_is_refused(boxkiln, command, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "in")
    arguments = [*command, "in", *FILES]
    stop_part_way(arguments, tmp_path, signal.SIGKILL)

    def refusal(words=arguments):
        before = contents_of(tmp_path / "out")
        notices = boxkiln(*words, "--resume", cwd=tmp_path, status=2).stderr
        assert contents_of(tmp_path / "out") == before
        return notices

    model = onnx.load(command[1])
    model.doc_string = "retrained"
    onnx.save(model, tmp_path / "other.onnx")
    assert "had another model" in refusal(["detect", "other.onnx", *arguments[2:]])
    assert "had other settings" in refusal([*arguments, "--score", "0.6"])
    assert "had other settings" in refusal([*arguments, "--precision", "fp16"])
    assert "had other sources" in refusal([*command, "in/0", *FILES])
    assert "had other outputs" in refusal(arguments[:-2])

    changes = {
        "in/0/0003.png": ("added to the sources, removed or changed",) * 2,
        "out/r.csv": ("the file has been changed", "the file is gone"),
        "out/.r.jsonl.resume": ("it is damaged", "is not there"),
    }
    for name, (if_changed, if_gone) in changes.items():
        contents = (tmp_path / name).read_bytes()
        (tmp_path / name).write_bytes(contents[1:])
        assert if_changed in refusal()
        (tmp_path / name).unlink()
        assert if_gone in refusal()
        (tmp_path / name).write_bytes(contents)

    boxkiln(*arguments, "--resume", cwd=tmp_path, status=1)
    finished = contents_of(tmp_path / "out")
    assert "finished already" in boxkiln(*arguments, "--resume", cwd=tmp_path, status=1).stderr
    assert contents_of(tmp_path / "out") == finished
    write_picture(tmp_path / "in/new.png", 0)
    assert "added to the sources" in refusal()


def test_two_runs_do_not_share_a_file(boxkiln, command, photos, tmp_path):
    arguments = [*command, photos, "-o", "r.jsonl"]
    with detect_jobs.start(arguments, tmp_path) as first:
        first.stdout.readline()
        assert "another run is writing it" in boxkiln(*arguments, cwd=tmp_path, status=2).stderr
        first.communicate()
    assert len(lines_of((tmp_path / "r.jsonl").read_text())) == PICTURES
