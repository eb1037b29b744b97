"""What a picture costs in a Ray job on the CPU, for docs/ray.md. It counts processor time."""

import argparse
import contextlib
import functools
import itertools
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import boxkiln
from local_ray import local_ray


def milliseconds_each(action: Callable[[Any], object], items: Sequence[Any]) -> float:
    action(items[0])
    start = time.process_time()
    for item in items:
        action(item)
    return 1000 * (time.process_time() - start) / len(items)


def cluster_seconds(job: Callable[[], None]) -> float:
    """Of this process and all of Ray's. They are sampled, since a worker's count ends with it."""
    import psutil  # Ray brings it.

    def sample() -> dict[int, float]:
        seconds = {}
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                seconds[process.pid] = sum(process.cpu_times()[:2])
        return seconds

    before, latest = sample(), {}
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(job)
        while wait([running], timeout=0.25).not_done:
            latest.update(sample())
        running.result()
    return sum((latest | sample()).values()) - sum(before.values())


def run_job(model: Path, paths: Sequence[Path], count: int) -> float:
    import boxkiln.ray
    import pyarrow
    import ray.data

    listed = [str(path) for path in itertools.islice(itertools.cycle(paths), count)]
    results = boxkiln.ray.detect(ray.data.from_arrow(pyarrow.table({"path": listed})), model, workers=2)
    with tempfile.TemporaryDirectory() as folder:
        return cluster_seconds(lambda: results.write_parquet(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder of JPEG files, which are used over and over")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=4096, help="how many pictures a job has")
    arguments = parser.parse_args()
    paths = sorted(arguments.pictures.resolve().glob("*.jpg"))
    pixels = [boxkiln.read_image(path) for path in paths]
    print(f"{len(paths)} pictures of {sum(path.stat().st_size for path in paths) / len(paths) / 1000:.0f} kB")
    print("| Model | Boxes | Decoding ms | Detecting ms | Whole job ms | Starting s |")
    with local_ray(cpus=3):
        for model in arguments.models:
            detector = boxkiln.Detector(model, device="cpu", threads=1)
            boxes = sum(map(len, detector(paths))) / len(paths)
            decoding = milliseconds_each(boxkiln.read_image, paths * 8)
            detecting = milliseconds_each(functools.partial(detector, channel_order="rgb"), pixels * 8)
            run_job(model, paths, 1)  # The first job also starts Ray Data's own actors.
            starting = run_job(model, paths, 1)
            whole = 1000 * (run_job(model, paths, arguments.count) - starting) / arguments.count
            figures = (f"{figure:.2f}" for figure in (boxes, decoding, detecting, whole, starting))
            print("|", " | ".join((model.stem, *figures)), "|")


if __name__ == "__main__":
    main()
