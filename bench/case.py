"""One network at one batch size, with the files that Boxkiln and PyTorch share."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import checks
import detection
import numpy as np
from networks import NETWORKS, Network
from PIL import Image
from torch import fx


@dataclass(frozen=True)
class Case:
    name: str
    batch: int
    has_pipeline: bool
    root: Path

    def __str__(self) -> str:
        return f"{self.name}_{self.batch}"

    @property
    def network(self) -> Network:
        return NETWORKS[self.name]

    @property
    def recipe(self) -> detection.Recipe:
        assert self.network.recipe is not None
        return self.network.recipe

    def file(self, name: str) -> Path:
        return self.root / f"{self}_{name}"

    def write_inputs(self, module: fx.GraphModule) -> None:
        self.network.export(module, self.file("network.onnx"))
        np.save(self.file("pictures.npy"), self.network.pictures(self.batch).numpy())
        if self.has_pipeline:
            self.network.export(module, self.file("pipeline.onnx"), add_nms=self.recipe.needs_plugin)
            self.file("recipe.json").write_text(json.dumps(self.recipe.for_boxkiln()))
            Image.fromarray(detection.make_frame().numpy()).save(self.file("frame.png"))

    def arrays(self, outputs: Any) -> list[np.ndarray]:
        """The network's results, with a detector's boxes apart from its scores, which they would drown."""
        if self.network.recipe and not self.network.includes_nms:
            outputs = self.recipe.read(outputs)
        return [part.float().cpu().numpy() for part in (outputs if isinstance(outputs, tuple) else [outputs])]

    def network_error(self, outputs: Any) -> float:
        expected = list(np.load(self.file("expected.npz")).values())
        if self.network.includes_nms:
            return checks.box_error(self.arrays(outputs)[0], expected[0], self.recipe.score)
        return checks.tensor_error(self.arrays(outputs), expected)

    def pipeline_error(self, rows: np.ndarray) -> float:
        return checks.box_error(rows, np.load(self.file("expected_boxes.npy")), self.recipe.score)
