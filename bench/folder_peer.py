"""PyTorch's way from a folder of JPEG files to JSON Lines: a DataLoader, one CUDA graph, and NMS."""

import json
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import detection
import numpy as np
import timing
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset
from torchvision.io import ImageReadMode, decode_jpeg, read_file

PREFETCHED = 2
# For each picture of a batch.
CANDIDATES = 512


class Decoded(Dataset):
    """Decodes each file, and keeps nothing of it."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def decode(self, index: int) -> Tensor:
        return decode_jpeg(read_file(str(self.paths[index])), ImageReadMode.RGB)

    def __getitem__(self, index: int) -> Any:
        return self.decode(index).shape[0]


class Letterboxed(Decoded):
    """Bytes, channels last, and a row of the size and the corner of the picture on them, and its own size."""

    def __init__(self, paths: list[Path], recipe: detection.Recipe) -> None:
        super().__init__(paths)
        self.side, self.above = recipe.side, recipe.above or 0

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        picture = self.decode(index)
        own_height, own_width = picture.shape[1:]
        height, width = (size * self.side // max(own_height, own_width) for size in (own_height, own_width))
        if (height, width) != (own_height, own_width):
            picture = functional.interpolate(picture[None], (height, width), mode="bilinear")[0]
        top, left = (int((self.side - size) * self.above) for size in (height, width))
        canvas = torch.full((self.side, self.side, 3), detection.PADDING, dtype=torch.uint8)
        canvas[top : top + height, left : left + width] = picture.permute(1, 2, 0)
        return canvas, torch.tensor([width, height, left, top, own_width, own_height])


def normalised(recipe: detection.Recipe, canvases: Tensor, dtype: torch.dtype) -> Tensor:
    pictures = canvases.permute(0, 3, 1, 2).to(dtype)
    return ((pictures.flip(1) if recipe.bgr else pictures) - recipe.mean) / recipe.deviation


def selected(recipe: detection.Recipe, candidates: tuple[Tensor, ...], places: np.ndarray) -> np.ndarray:
    """Rows of corners in the pictures' own pixels, score, class and picture; by picture, and best first."""
    count = int(candidates[1].count_nonzero())
    if count == len(candidates[1]):
        raise RuntimeError("there are more candidates than there is room for")
    rows = recipe.suppress(*(part[:count] for part in candidates)).cpu().numpy()
    rows = rows[np.argsort(rows[:, 6], kind="stable")]
    size, corner, own_size = (np.tile(part, 2) for part in np.split(places[rows[:, 6].astype(int)], 3, 1))
    rows[:, :4] = ((rows[:, :4] - corner) / size).clip(0, 1) * own_size
    return rows


def json_lines(paths: list[Path], places: np.ndarray, rows: np.ndarray) -> Iterator[str]:
    starts = np.searchsorted(rows[:, 6], np.arange(1, len(paths)))
    for path, place, own in zip(
        paths, places.tolist(), np.split(rows.astype(float).round(3), starts), strict=True
    ):
        found = [{"class": int(row[5]), "score": row[4], "box": row[:4]} for row in own.tolist()]
        line = {"source": str(path), "width": place[4], "height": place[5], "detections": found}
        yield json.dumps(line) + "\n"


def make_loader(dataset: Decoded, batch: int, workers: int, pins: bool) -> DataLoader:
    return DataLoader(
        dataset,
        batch,
        num_workers=workers,
        pin_memory=pins,
        prefetch_factor=PREFETCHED,
        persistent_workers=True,
        multiprocessing_context="fork",
    )


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def exhaust(loader: DataLoader) -> None:
    for _ in loader:
        pass


class Peer:
    def __init__(self, module: nn.Module, recipe: detection.Recipe, batch: int, device: str) -> None:
        self.recipe, self.batch, self.on_gpu = recipe, batch, device == "cuda"
        dtype = torch.float16 if self.on_gpu else torch.float32
        module = module.to(device=device, dtype=dtype, memory_format=torch.channels_last)
        self.canvases = torch.zeros(batch, recipe.side, recipe.side, 3, dtype=torch.uint8, device=device)
        # Each is compiled apart, as in the other tables.
        prepare, network, candidates = (
            torch.compile(part, dynamic=False, disable=not self.on_gpu)
            for part in (
                lambda canvases: normalised(recipe, canvases, dtype),
                module,
                lambda outputs: recipe.candidates(outputs, CANDIDATES),
            )
        )

        def work() -> Any:
            return candidates(network(prepare(self.canvases)))

        self.replay = timing.capture(work) if self.on_gpu else work

    def loader(self, paths: list[Path], workers: int) -> DataLoader:
        needed = (workers * PREFETCHED + 2) * self.canvases.numel()
        if shutil.disk_usage("/dev/shm").free < needed:
            raise RuntimeError(f"{workers} workers need {needed >> 20} MiB in /dev/shm")
        return make_loader(Letterboxed(paths, self.recipe), self.batch, workers, self.on_gpu)

    def run(self, loader: DataLoader, results: Path) -> None:
        """Each batch is written while the next one runs."""
        paths = loader.dataset.paths
        lines: Iterator[str] = iter(())
        with results.open("w") as file:
            for index, (canvases, places) in enumerate(loader):
                count = len(canvases)
                self.canvases[:count].copy_(canvases, non_blocking=True)
                candidates = self.replay()
                file.writelines(lines)
                # A short batch leaves earlier pictures in the other slots.
                rows = selected(self.recipe, candidates, np.resize(places.numpy(), (self.batch, 6)))
                own = paths[index * self.batch :][:count]
                lines = json_lines(own, places.numpy(), rows[rows[:, 6] < count])
            file.writelines(lines)
