"""A model that reads a picture's colour, and pictures and videos that say by their colour which they are."""

import io
import json
import os
import subprocess

import onnx
import pytest
from conftest import PROGRAM, ROOT
from PIL import Image

FFMPEG = ROOT / ".env-video/bin/ffmpeg"
LABELS = [f"red {level}" for level in range(256)]
LABELS[1] = 'a "quoted", caf\u00e9'


def write_model(folder):
    """Two boxes. The first's class is the picture's mean red, and the second's its green."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        colour (float[1, 3, 64, 64] picture) => (float[1, 2, 6] rows) {
            shape = Constant <value = int64[3] {1, 3, 1}> ()
            first = Constant <value = int64[2] {0, 1}> ()
            starts = Constant <value = float[1, 2, 5] {8, 16, 40, 64, 0.9, 0, 0, 32, 32, 0.5}> ()
            mean = GlobalAveragePool(picture)
            column = Reshape(mean, shape)
            rounded = Round(column)
            classes = Gather <axis = 1> (rounded, first)
            rows = Concat <axis = 2> (starts, classes)
        }""")
    onnx.save(model, folder / "colour.onnx")
    recipe = {
        "version": 1,
        "head": {"type": "yolov10"},
        "select": {"nms": "none", "score": 0.25},
        "labels": LABELS,
    }
    (folder / "recipe.json").write_text(json.dumps(recipe))
    return ["detect", str(folder / "colour.onnx"), "--recipe", str(folder / "recipe.json")]


def write_picture(path, number, size=(32, 16)):
    path.parent.mkdir(parents=True, exist_ok=True)
    contents = io.BytesIO()
    is_jpeg = path.suffix.lower() == ".jpg"
    Image.new("RGB", size, (number % 256, number // 256, 0)).save(contents, "JPEG" if is_jpeg else "PNG")
    path.write_bytes(contents.getvalue())


def number_of(line):
    red, green = (each["class"] for each in line["detections"])
    return red + 256 * green


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def ffmpeg(*arguments, **options):
    if not FFMPEG.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {FFMPEG}")
    command = [FFMPEG, "-v", "error", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def write_video(path, frames):
    """Lossless, at 25 frames a second. Each frame's number is in its colour."""
    pixels = b"".join(bytes((number % 256, number // 256 % 256, 0)) * 32 * 16 for number in range(frames))
    raw = ("-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "32x16", "-i", "-")
    ffmpeg(*raw, "-c:v", "ffv1", "-pix_fmt", "bgr0", path, input=pixels)


def count_frames(path):
    return (
        len(
            ffmpeg(
                "-i", path, "-fps_mode", "passthrough", "-s", "2x2", "-pix_fmt", "gray", "-f", "rawvideo", "-"
            )
        )
        // 4
    )


def start(arguments, cwd):
    """With its results in a pipe, it gets only as far ahead as the test lets it."""
    environment = {**os.environ, "BOXKILN_CACHE_DIR": str(cwd.parent / "cache")}
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [PROGRAM, *arguments], cwd=cwd, env=environment, stdout=pipe, stderr=pipe, text=True
    )


def contents_of(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}
