"""RT-DETR and Faster R-CNN as their own frameworks define them, with the seeded weights of the tests."""

import importlib
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import detection
import torch
from PIL import Image
from torch import Tensor, nn

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/families"))

SCORE = 0.5
Wrap = Callable[[nn.Module], nn.Module]


def frame(height: int, width: int) -> Image.Image:
    return Image.fromarray(detection.make_frame().numpy()).resize((width, height))


def planes(picture: Image.Image) -> Tensor:
    return importlib.import_module("torchvision.transforms.functional").to_tensor(picture)


def kept_rows(boxes: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
    """Corners, score, class and picture."""
    rows = torch.cat([boxes, torch.stack([scores, classes.to(scores), torch.zeros_like(scores)], 1)], 1)
    return rows[scores > SCORE].float().cpu()


class Exported(Protocol):
    title: str

    def picture(self) -> Tensor: ...

    def make(self) -> nn.Module:
        """It takes the picture, and gives a tuple of tensors."""

    def accelerate(self, module: Any, fixed: Wrap, varying: Wrap) -> nn.Module:
        """Wraps the layers: `fixed` for those whose shapes are always the same."""

    def rows(self, *outputs: Tensor) -> Tensor: ...


class RtDetr:
    title = "RT-DETR, ResNet-50"

    def picture(self) -> Tensor:
        return planes(frame(640, 640))[None]

    def make(self) -> nn.Module:
        families, hf = importlib.import_module("hugging_face_models"), importlib.import_module("transformers")
        model = hf.RTDetrForObjectDetection(hf.RTDetrConfig(num_labels=80)).eval()
        families.seed(model, lambda: model(pixel_values=self.picture()), families.SIGMOID_HEADS)
        for head in model.model.decoder.class_embed:
            head.load_state_dict(model.model.enc_score_head.state_dict())
        return families.Outputs(model).eval()

    def accelerate(self, module: Any, fixed: Wrap, varying: Wrap) -> nn.Module:
        return fixed(module)

    def rows(self, *outputs: Tensor) -> Tensor:
        logits, (centres, sizes) = outputs[0][0], outputs[1][0].chunk(2, 1)
        queries, classes = (logits.sigmoid() > SCORE).nonzero().unbind(1)
        corners = 640 * torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        return kept_rows(corners[queries], logits[queries, classes].sigmoid(), classes)


class OnePicture(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, picture: Tensor) -> tuple[Tensor, ...]:
        found = self.model([picture])[0]
        return found["boxes"], found["scores"], found["labels"]


class FasterRcnn:
    title = "Faster R-CNN, ResNet-50 FPN"

    def picture(self) -> Tensor:
        return planes(frame(750, 1333))

    def make(self) -> nn.Module:
        families = importlib.import_module("torchvision_models")
        return OnePicture(families.make("faster_rcnn", frame(750, 1333), min_size=800, max_size=1333)).eval()

    def accelerate(self, module: Any, fixed: Wrap, varying: Wrap) -> nn.Module:
        model, heads = module.model, module.model.roi_heads
        model.backbone, model.rpn.head = fixed(model.backbone), fixed(model.rpn.head)
        heads.box_head, heads.box_predictor = varying(heads.box_head), varying(heads.box_predictor)
        return module

    def rows(self, *outputs: Tensor) -> Tensor:
        return kept_rows(*outputs)


def export(model: Exported, module: nn.Module, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(module, (model.picture(),), path, opset_version=17, dynamo=False)


MODELS: dict[str, Exported] = {"rt_detr": RtDetr(), "faster_rcnn": FasterRcnn()}
