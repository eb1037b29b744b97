"""Writes the networks of the GPU benchmark as ONNX, with seeded weights and a free batch axis."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import detection
import torch
import torchvision
from architectures.detectnet import DetectNet
from architectures.ssd import Ssd
from architectures.yolov8 import YoloV8
from architectures.yolox import YoloX
from torch import Tensor, fx, nn
from torch.fx.experimental.optimization import fuse


@dataclass(frozen=True)
class Network:
    title: str
    architecture: Callable[[], nn.Module]
    size: tuple[int, int]
    recipe: detection.Recipe | None = None
    includes_nms: bool = False
    # Enough for the statistics of the smallest feature map.
    calibration_batch: int = 2

    def pictures(self, batch: int) -> Tensor:
        """Noise; or for a detector, whose work depends on what it sees, the frame shifted round."""
        if self.recipe is None:
            return torch.randn(batch, 3, *self.size, generator=torch.Generator().manual_seed(batch))
        picture = self.recipe.prepare(detection.make_frame())
        return torch.cat([picture.roll(37 * index, 3) for index in range(batch)]).contiguous()

    def make(self, seed: int = 0) -> fx.GraphModule:
        torch.manual_seed(seed)
        module = self.architecture()
        # Real statistics keep activations from dying out, and a GPU multiplies zeros faster.
        for layer in module.modules():
            if isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1.0
        with torch.no_grad():
            module(self.pictures(self.calibration_batch))
        return fuse(module.eval()).requires_grad_(False)

    def export(self, module: nn.Module, path: Path, add_nms: bool = False) -> None:
        names = ["output"]
        if self.recipe and (self.includes_nms or add_nms):
            module, names = (
                detection.WithNmsPlugin(module, self.recipe),
                ["count", "boxes", "scores", "classes"],
            )
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module,
                (self.pictures(1),),
                path,
                input_names=["pictures"],
                output_names=names,
                dynamic_axes={"pictures": {0: "batch"}},
                opset_version=17,
                dynamo=False,
            )


NETWORKS = {
    "resnet50": Network("ResNet-50", torchvision.models.resnet50, (224, 224)),
    "mobilenetv2": Network("MobileNetV2", torchvision.models.mobilenet_v2, (300, 300)),
    "detectnet": Network("DetectNet", DetectNet, (544, 960)),
    "ssd": Network(
        "SSD-MobileNetV2", Ssd, (300, 300), detection.SSD, includes_nms=True, calibration_batch=16
    ),
    "yolov8s": Network("YOLOv8s", YoloV8, (640, 640), detection.YOLOV8),
    "yolox_nano": Network("YOLOX-Nano", YoloX, (416, 416), detection.YOLOX),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NETWORKS)}; all by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NETWORKS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or NETWORKS:
        NETWORKS[name].export(NETWORKS[name].make(), arguments.folder / f"{name}.onnx")


if __name__ == "__main__":
    main()
