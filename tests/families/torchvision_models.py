"""torchvision's detectors, which resize, normalise and suppress inside the graph."""

import torch
from seeding import Head, seed
from torchvision.models import detection
from torchvision.transforms.functional import to_tensor

CLASSES = 91
BACKGROUND = slice(0, None, CLASSES)
# A power of two. The export scales in float32, and for some sizes loses a row that PyTorch keeps.
SMALL = {"min_size": 256, "max_size": 512}
SSD_HEADS = [
    Head(r"classification_head\.module_list\.\d(\.1)?$", 2, positives=12, background=BACKGROUND),
    Head(r"regression_head\.module_list\.\d(\.1)?$", 1),
]

# The constructor, its arguments, and the heads.
MODELS = {
    "faster_rcnn": (
        detection.fasterrcnn_resnet50_fpn,
        SMALL,
        [
            Head("rpn.head.cls_logits", 2),
            Head("rpn.head.bbox_pred", 0.3),
            Head("cls_score", 2, positives=150, background=BACKGROUND),
            Head("bbox_pred", 1),
        ],
    ),
    "retinanet": (
        detection.retinanet_resnet50_fpn,
        SMALL,
        [Head("cls_logits", 1.5, positives=30), Head("bbox_reg", 0.2)],
    ),
    "fcos": (
        detection.fcos_resnet50_fpn,
        SMALL,
        [Head("cls_logits", 2, positives=30), Head("bbox_reg", 0.5, 3), Head("bbox_ctrness", 0.5, 2)],
    ),
    "ssd": (detection.ssd300_vgg16, {}, SSD_HEADS),
    "ssdlite": (detection.ssdlite320_mobilenet_v3_large, {}, SSD_HEADS),
}


def make(name, picture, **options):
    constructor, arguments, heads = MODELS[name]
    model = constructor(weights=None, weights_backbone=None, **(arguments | options)).eval()
    if name == "faster_rcnn":
        # Slivers along the picture's edges would win otherwise, and a rounding error spoils their IoU.
        model.rpn.min_size = 24
    seed(model, lambda: model([to_tensor(picture)]), heads)
    return model


def export(name, folder, pictures):
    model = make(name, pictures[0])
    example = [to_tensor(pictures[0])]
    outputs = list(model(example)[0])
    torch.onnx.export(
        model,
        (example,),
        folder / "model.onnx",
        input_names=["image"],
        output_names=outputs,
        dynamic_axes={"image": {1: "height", 2: "width"}} | {output: {0: "count"} for output in outputs},
        opset_version=17,
        dynamo=False,
    )
    for picture in pictures:
        image = to_tensor(picture)
        result = model([image])[0]
        yield {"image": image}, result["boxes"], result["scores"], result["labels"]
