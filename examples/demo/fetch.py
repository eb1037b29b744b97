"""Puts a pretrained detector and a photo in a folder, skipping what is already there."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

MODEL = "facebook/detr-resnet-50"
EXAMPLE_SHAPE = (1, 3, 800, 1066)


def export_model(path: Path) -> None:
    # Imported late, so that a run with nothing to do takes no time.
    import torch
    from transformers import AutoImageProcessor, DetrConfig, DetrForObjectDetection

    config = DetrConfig.from_pretrained(MODEL)
    # The checkpoint holds the backbone's weights too.
    config.use_pretrained_backbone = False
    model = DetrForObjectDetection.from_pretrained(MODEL, config=config, attn_implementation="eager")
    # Boxkiln takes the class names and the preprocessing from these two files.
    config.save_pretrained(path.parent)
    AutoImageProcessor.from_pretrained(MODEL).save_pretrained(path.parent)

    class Heads(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            result = self.model(pixel_values=pixels)
            return result.logits, result.pred_boxes

    with torch.no_grad(), warnings.catch_warnings():
        # Tracing warns of every check on a size, though none changes the graph.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            Heads().eval(),
            (torch.zeros(EXAMPLE_SHAPE),),
            str(path),
            input_names=["pixel_values"],
            output_names=["logits", "pred_boxes"],
            dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )


def save_photo(path: Path) -> None:
    from skimage import data, io

    io.imsave(path, data.coffee())


def provide(path: Path, make: Callable[[Path], None]) -> None:
    """Makes the file under another name first, so that an interrupted run leaves none to be trusted."""
    if path.exists():
        return
    print(f"making {path}", flush=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_stem(f"{path.stem}.partial")
    make(partial)
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    provide(folder / "coffee.png", save_photo)
    provide(folder / "detr-resnet-50.onnx", export_model)


if __name__ == "__main__":
    main()
