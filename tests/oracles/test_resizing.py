"""The bytes that a network is fed, against the library whose filter the recipe names."""

import json

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

# A picture's width and height, each shrunk, kept or enlarged.
SOURCES = [(97, 61), (400, 333), (9, 5), (37, 150), (1, 1), (74, 46)]
WIDTH, HEIGHT = 37, 23
COUNT = 3 * WIDTH * HEIGHT


def by_pillow(resample):
    return lambda pixels: np.asarray(Image.fromarray(pixels).resize((WIDTH, HEIGHT), resample))


def by_torch(mode):
    def resize(pixels):
        planes = torch.from_numpy(pixels).permute(2, 0, 1)[None]
        resized = torch.nn.functional.interpolate(planes, (HEIGHT, WIDTH), mode=mode, antialias=True)
        return resized[0].permute(1, 2, 0).numpy()

    return resize


def by_opencv(interpolation):
    def resize(pixels):
        cv2 = pytest.importorskip("cv2")

        return cv2.resize(pixels, (WIDTH, HEIGHT), interpolation=getattr(cv2, interpolation))

    return resize


@pytest.fixture
def fed_bytes(boxkiln, device, tmp_path):
    """Runs a model that gives a detection for each byte of its input, whose class is that byte."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        echo (float[1, {HEIGHT}, {WIDTH}, 3] picture) => (float[1, {COUNT}, 6] rows) {{
            column = Constant <value = int64[3] {{1, {COUNT}, 1}}> ()
            start = Constant <value = float[5] {{0, 0, 1, 1, 1}}> ()
            starts = Expand(start, column)
            bytes = Reshape(picture, column)
            rows = Concat <axis = 2> (starts, bytes)
        }}""")
    onnx.save(model, tmp_path / "echo.onnx")

    def run(name, pictures):
        recipe = {
            "version": 1,
            "input": {"filter": name},
            "head": {"type": "yolov10"},
            "select": {"nms": "none"},
        }
        (tmp_path / "recipe.json").write_text(json.dumps(recipe))
        paths = [tmp_path / f"{index}.png" for index in range(len(pictures))]
        for path, pixels in zip(paths, pictures, strict=True):
            Image.fromarray(pixels).save(path)
        options = ["--recipe", tmp_path / "recipe.json", "--device", device, "--json"]
        lines = boxkiln("detect", tmp_path / "echo.onnx", *paths, *options).stdout.splitlines()
        return [[each["class"] for each in json.loads(line)["detections"]] for line in lines]

    return run


@pytest.mark.parametrize(
    ("name", "resize", "most_error"),
    [
        ("pillow", by_pillow(Image.Resampling.BILINEAR), 0),
        ("pillow_bicubic", by_pillow(Image.Resampling.BICUBIC), 0),
        ("torch", by_torch("bilinear"), 0),
        ("torch_bicubic", by_torch("bicubic"), 0),
        # Only the slow suite's environment has OpenCV.
        pytest.param("opencv", by_opencv("INTER_LINEAR"), 0, marks=pytest.mark.slow),
        # OpenCV's own cubic rounds differently with each instruction set.
        pytest.param("opencv_cubic", by_opencv("INTER_CUBIC"), 1, marks=pytest.mark.slow),
    ],
)
def test_a_filter_gives_its_librarys_bytes(fed_bytes, name, resize, most_error):
    noise = np.random.default_rng(0)
    pictures = [noise.integers(0, 256, (height, width, 3), dtype=np.uint8) for width, height in SOURCES]
    for pixels, found in zip(pictures, fed_bytes(name, pictures), strict=True):
        assert np.abs(resize(pixels).ravel().astype(int) - found).max() <= most_error, pixels.shape
