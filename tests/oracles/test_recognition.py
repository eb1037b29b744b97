"""Exports whose outputs look like another family's are still read as their own."""

import json

import numpy as np
import onnx
import pytest
import torch
from onnx import helper, numpy_helper
from plugin_models import expect_corpus_boxes, untyped

PICODET = "picodet_xs_320_nms"


def save_raw_picodet(corpus, path, producer):
    """Cuts the trained model back to what PaddleDetection exports without post-processing."""
    model = onnx.load(corpus / f"models/{PICODET}.onnx")
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    classes = [node.output[0] for node in graph.node if node.op_type == "Sqrt"]
    bins = [
        makers[makers[node.input[0]].input[0]].input[0] for node in graph.node if node.op_type == "Softmax"
    ]
    del graph.output[:]
    for name, width in [(name, 80) for name in classes] + [(name, 32) for name in bins]:
        graph.initializer.append(numpy_helper.from_array(np.array([0, width, -1]), f"{name}/shape"))
        graph.node.append(helper.make_node("Reshape", [name, f"{name}/shape"], [f"{name}/flat"]))
        graph.node.append(helper.make_node("Transpose", [f"{name}/flat"], [f"{name}/rows"], perm=[0, 2, 1]))
        graph.output.extend(untyped([f"{name}/rows"]))
    model = onnx.utils.Extractor(model).extract_model(["image"], [output.name for output in graph.output])
    model.producer_name = producer
    onnx.save(model, path)
    return path


def test_raw_picodet_gives_the_boxes_of_its_own_post_processing(boxkiln, device, corpus, tmp_path):
    model = save_raw_picodet(corpus, tmp_path / "model.onnx", "PaddlePaddle")
    images = json.loads((corpus / f"expected/{PICODET}.json").read_text())["images"]
    photos = [corpus / "images" / name for name in images]
    result = boxkiln("detect", model, *photos, "--device", device, "--json")
    expect_corpus_boxes(result, images)


def test_picodet_is_told_from_nanodet_by_its_exporter_or_its_file(boxkiln, corpus, tmp_path):
    def detect(producer, status=0):
        model = save_raw_picodet(corpus, tmp_path / "model.onnx", producer)
        photo = corpus / "images/astronaut.png"
        return boxkiln("detect", model, photo, "--device", "cpu", "--json", status=status)

    refusal = detect("", status=2).stderr
    assert "--recipe picodet-raw for" in refusal
    assert "--recipe nanodet for" in refusal
    (tmp_path / "infer_cfg.yml").write_text(f"label_list: {[f'class{index}' for index in range(80)]}\n")
    assert json.loads(detect("").stdout)["detections"][0]["label"] == "class0"
    assert "(recipe 'nanodet')" in detect("pytorch").stderr


class DistanceHead(torch.nn.Module):
    """YOLOv6's layout: a box from distances to a cell's centre, an objectness of 1, and the classes."""

    def __init__(self):
        super().__init__()
        self.classes = torch.nn.Conv2d(3, 2, 1)
        self.distances = torch.nn.Conv2d(3, 4, 1)

    def forward(self, picture):
        classes, boxes = [], []
        for stride in (8, 16, 32):
            features = torch.nn.functional.avg_pool2d(picture, stride)
            classes.append(self.classes(features).sigmoid().flatten(2).transpose(1, 2))
            before, after = self.distances(features).flatten(2).transpose(1, 2).split(2, 2)
            rows, columns = torch.meshgrid(
                *(torch.arange(size) for size in features.shape[2:]), indexing="ij"
            )
            centres = torch.stack([columns, rows], 2).reshape(-1, 2) + 0.5
            first, last = centres - before, centres + after
            boxes.append(torch.cat([(first + last) / 2, last - first], 2) * stride)
        boxes = torch.cat(boxes, 1)
        return torch.cat([boxes, torch.ones(*boxes.shape[:2], 1), torch.cat(classes, 1)], 2)


@pytest.mark.parametrize("free_axes", [{}, {0: "batch"}, {2: "height", 3: "width"}], ids=str)
def test_yolov6_is_not_taken_for_yolox(boxkiln, corpus, tmp_path, free_axes):
    model = tmp_path / "model.onnx"
    options = {"input_names": ["images"], "dynamic_axes": {"images": free_axes}, "dynamo": False}
    torch.onnx.export(DistanceHead(), (torch.zeros(1, 3, 64, 96),), model, **options)
    result = boxkiln("detect", model, corpus / "images/bus.jpg", "--device", "cpu")
    assert "such as YOLOv6 (recipe 'yolov5')" in result.stderr
