"""What would be handed to a GPU, with no GPU."""

import gc
import weakref

import boxkiln
import numpy as np
import pytest
from boxkiln._pictures import pixels_of
from boxkiln._runtime import _handle_of
from boxkiln._tensors import place_in_device_memory
from lenders import PretendedTensor

STREAM = 0x7F00DEAD


def picture():
    return np.zeros((20, 30, 3), np.uint8)


def test_a_picture_is_borrowed_on_our_stream_with_no_copy():
    crop = picture()[2:12, 5:25]
    tensor = PretendedTensor(crop, index=1)
    pixels = pixels_of(tensor, "bgr", "cuda:1", STREAM)
    assert pixels.view == (crop.ctypes.data, 20, 10, 90, True)
    assert pixels.is_on_device
    assert tensor.streams == [STREAM]


def test_the_memory_is_kept_for_just_as_long_as_it_is_borrowed():
    tensor = PretendedTensor(picture())
    memory = weakref.ref(tensor.array)
    pixels = pixels_of(tensor, "rgb", "cuda:0", STREAM)
    del tensor
    gc.collect()
    assert memory() is not None
    del pixels
    assert memory() is None


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (PretendedTensor(picture(), index=1), "on cuda:1, but the engine runs on cuda:0"),
        (PretendedTensor(picture(), kind=10), "neither on the host nor on a CUDA device"),
        (PretendedTensor(picture().astype(np.float16)), "not float16"),
        (PretendedTensor(picture().astype(np.int8)), "not int8"),
        (PretendedTensor(picture().transpose(2, 0, 1).copy()), "move its channels last"),
        (PretendedTensor(picture().transpose(2, 0, 1).copy().transpose(1, 2, 0)), "contiguous"),
        (PretendedTensor(picture()[::-1]), "contiguous"),
        (PretendedTensor(picture()[:, :, ::-1]), "contiguous"),
        (PretendedTensor(picture()[:, :, 0]), "height x width x 3"),
        (PretendedTensor(np.zeros((20, 30, 4), np.uint8)), "height x width x 3"),
    ],
)
def test_what_a_gpu_would_misread_is_refused(tensor, words):
    with pytest.raises(boxkiln.InvalidInputError, match=words):
        pixels_of(tensor, "rgb", "cuda:0", STREAM)


def test_a_cpu_never_reads_a_gpu_s_memory(model):
    detector = boxkiln.Detector(model, device="cpu")
    with pytest.raises(boxkiln.InvalidInputError, match="on cuda:0, but the engine runs on cpu"):
        detector(PretendedTensor(picture()), channel_order="rgb")


def test_the_default_stream_goes_by_dlpack_s_number():
    tensor = PretendedTensor(np.zeros((1, 4), np.float32))
    place, _ = place_in_device_memory(tensor, "cuda:0", 0, is_written=True)
    assert place == (tensor.array.ctypes.data, [1, 4], "float32")
    assert tensor.streams == [1]


def test_host_memory_and_gaps_are_refused_as_a_gpu_s_tensors():
    for tensor in (np.zeros(4), PretendedTensor(np.zeros((4, 4)).T)):
        with pytest.raises(boxkiln.InvalidInputError):
            place_in_device_memory(tensor, "cuda:0", STREAM, is_written=False)


@pytest.mark.parametrize(
    "members",
    [
        {"cuda_stream": STREAM},
        {"handle": STREAM},
        {"ptr": STREAM},
        {"__cuda_stream__": lambda self: (0, STREAM)},
    ],
)
def test_a_stream_may_be_any_library_s(members):
    assert _handle_of(type("Stream", (), members)()) == _handle_of(STREAM) == STREAM
