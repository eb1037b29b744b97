"""Threads, signals, forks, exits and other libraries in the same process."""

import importlib.util
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import boxkiln
import numpy as np
import pytest


def test_threads_may_share_anything(corpus, model, device):
    detector = boxkiln.Detector(model, device=device, threads=1, batch=2)
    engine = detector.engine
    context, buffers = boxkiln.Context(engine), boxkiln.Buffers(engine)
    paths = sorted((corpus / "images").iterdir())
    inputs = [np.full((1, 3, 352, 352), index / 8, np.float32) for index in range(len(paths))]

    def work(index):
        buffers.set_batch(1 + index % 2)
        context.run(buffers)
        return detector(paths[index]).boxes, context.run([inputs[index]])[0]

    indices = range(len(paths))
    expected = [work(index) for index in indices]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(work, [*indices] * 3)), expected * 3)


def test_python_runs_while_a_call_does(run_script):
    # With switching put off, the other thread runs only if a call lets go of the GIL.
    run_script("""
        import sys, threading, time, boxkiln, numpy as np
        detector = boxkiln.Detector(MODEL, device="cpu", threads=1)
        context, pixels = boxkiln.Context(detector.engine), boxkiln.read_image(PHOTO)
        zeros = np.zeros(detector.engine.inputs[0].shape, np.float32)
        sys.setswitchinterval(1000)
        turns = 0
        def count():
            global turns
            while True:
                time.sleep(0.0001)
                turns += 1
        threading.Thread(target=count, daemon=True).start()
        for call in (lambda: detector(pixels, channel_order="rgb"), lambda: context.run([zeros])):
            call()
            before = turns
            for _ in range(20):
                call()
            assert turns > before
    """)


def test_a_callback_may_end_a_build_but_not_call_back_in(model, tmp_path):
    with pytest.raises(ZeroDivisionError):
        boxkiln.build(model, tmp_path / "a.engine", device="cpu", progress=lambda _, done, __: 1 / (5 - done))
    with pytest.raises(boxkiln.InvalidInputError, match="from a callback"):
        boxkiln.build(model, tmp_path / "a.engine", device="cpu", progress=lambda *_: boxkiln.Engine(model))
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("is_forked", [False, True])
def test_ctrl_c_ends_a_build(run_script, tmp_path, is_forked):
    # The first notice tells the other thread that the build is under way; its pictures would take minutes.
    run_script(f"""
        import logging, os, signal, sys, threading, boxkiln
        if {is_forked} and os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        os.mkdir("samples")
        for index in range(5000):
            os.symlink(PHOTO, f"samples/{{index}}.jpg")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        timer = threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT))
        logging.getLogger("boxkiln").addFilter(lambda _: timer.ident or timer.start())
        try:
            boxkiln.build(MODEL, "a.engine", device="cpu", threads=1, precision="fp16", calibrate="samples")
        except KeyboardInterrupt:
            assert len(boxkiln.Detector(MODEL, device="cpu", threads=1)(PHOTO)) > 0
    """)
    assert os.listdir(tmp_path) == ["samples"]


def test_a_forked_child_detects_with_what_it_inherits(run_script):
    run_script("""
        import multiprocessing, threading, boxkiln
        detector = boxkiln.Detector(MODEL, device="cpu", threads=2)
        expected = detector(PHOTO).labels
        def keep_busy():
            while True:
                detector(PHOTO)
        def labels(_):
            return detector(PHOTO).labels, boxkiln.Detector(detector.engine)(PHOTO).labels
        threading.Thread(target=keep_busy, daemon=True).start()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(labels, range(2)) == [(expected, expected)] * 2
    """)


def test_a_child_forked_in_the_middle_of_a_call_is_refused(model, tmp_path):
    def fork(stage, done, total):
        if (stage, done) != ("planning", 1):
            return
        if (child := os.fork()) == 0:
            statuses.append(1)
            try:
                with ThreadPoolExecutor(1) as pool:
                    statuses[0] = 0 if "spawn" in str(pool.submit(boxkiln.Engine, model).exception()) else 2
            finally:
                os._exit(statuses[0])
        ended.append(os.waitpid(child, 0)[1])

    statuses, ended = [], []
    builder = threading.Thread(
        target=boxkiln.build, args=(model, tmp_path / "a.engine"), kwargs={"device": "cpu", "progress": fork}
    )
    builder.start()
    builder.join()
    assert set(ended) == {0}


def test_a_gpu_s_objects_are_refused_in_a_child(run_script, device):
    if device != "cuda":
        pytest.skip("a CPU's objects survive a fork")
    run_script("""
        import os, sys, boxkiln
        detector = boxkiln.Detector(MODEL, device="cuda")
        detector(PHOTO)
        if os.fork() == 0:
            try:
                detector(PHOTO)
            except boxkiln.UnsupportedError:
                del detector
                os._exit(0)
            os._exit(1)
        assert os.wait()[1] == 0 and len(detector(PHOTO)) > 0
    """)


def test_the_interpreter_exits_while_threads_detect_and_build(run_script, device):
    result = run_script(f"""
        import atexit, logging, threading, time
        atexit.register(lambda: print(len(detector(PHOTO)) > 0))
        import boxkiln
        logging.disable()
        detector = boxkiln.Detector(MODEL, device="{device}", threads=1)
        detector(PHOTO)
        def for_ever(action):
            while True:
                action()
        build = lambda: boxkiln.build(MODEL, "a.engine", device="cpu", force=True, progress=lambda *_: None)
        for action in (lambda: detector(PHOTO), lambda: detector(PHOTO), build):
            threading.Thread(target=for_ever, args=(action,), daemon=True).start()
        time.sleep(0.3)
    """)
    assert (result.stdout, result.stderr) == ("True\n", "")


NEIGHBOURS = {
    "torch": "assert torch.conv2d(torch.ones(2, 8, 99, 99), torch.ones(8, 8, 3, 3)).min() == 72",
    "onnx": "onnx.checker.check_model(onnx.shape_inference.infer_shapes(onnx.load(MODEL)))",
    "onnxruntime": "session = onnxruntime.InferenceSession(MODEL); "
    "session.run(None, {'input.1': numpy.ones((1, 3, 352, 352), 'f')})",
    "cv2": "assert cv2.resize(cv2.imread(PHOTO), (64, 48)).shape == (48, 64, 3)",
}
# Two threads bring in OpenMP, and verifying checks oneDNN's sums and loads ONNX Runtime.
OURS = "assert boxkiln.verify(MODEL, images=PHOTO, threads=2)"


@pytest.mark.parametrize("neighbour", NEIGHBOURS)
@pytest.mark.parametrize("is_first", [True, False], ids=["boxkiln first", "boxkiln second"])
def test_it_works_beside(run_script, neighbour, is_first):
    if importlib.util.find_spec(neighbour) is None:
        pytest.skip(f"{neighbour} is not installed")
    ours, theirs = f"import boxkiln; {OURS}", f"import {neighbour}, numpy; {NEIGHBOURS[neighbour]}"
    run_script("\n".join([ours, theirs, ours] if is_first else [theirs, ours, theirs]))


def test_it_works_in_a_child_of_a_process_in_which_pytorch_has_started_openmp(run_script):
    pytest.importorskip("torch")
    run_script(f"""
        import os, torch
        {NEIGHBOURS["torch"]}
        if os.fork() == 0:
            import boxkiln
            os._exit(len(boxkiln.Detector(MODEL, device="cpu", threads=2)(PHOTO)) == 0)
        assert os.wait()[1] == 0
    """)
