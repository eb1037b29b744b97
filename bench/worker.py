"""An object in a process of its own, which can fail or be stopped without harm to the others."""

import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

# Workers are copies of one process that has imported PyTorch, but not started CUDA.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["torch", "torchvision"])


def serve(make: Callable[[], object], pipe: Connection) -> None:
    # So that its compilers can be stopped with it.
    os.setpgrp()
    served = make()
    while True:
        method, arguments = pipe.recv()
        try:
            pipe.send(getattr(served, method)(*arguments))
        except Exception as error:
            traceback.print_exc()
            pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))


class Worker:
    def __init__(self, make: Callable[[], object]) -> None:
        self.pipe, theirs = PROCESSES.Pipe()
        self.process = PROCESSES.Process(target=serve, args=(make, theirs))
        self.process.start()
        theirs.close()
        self.is_stopped = False

    def call(self, method: str, *arguments: object, seconds: float = 60) -> Any:
        if seconds > 0 and not self.is_stopped:
            self.pipe.send((method, arguments))
            if self.pipe.poll(seconds):
                if isinstance(answer := self.pipe.recv(), Exception):
                    raise answer
                return answer
            self.stop()
        raise TimeoutError("out of time")

    def stop(self) -> None:
        self.is_stopped = True
        if self.process.pid and self.process.is_alive():
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
