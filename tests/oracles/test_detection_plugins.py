"""TensorRT's detection plugins give what plain loops in NumPy give, and a trained detector's known boxes."""

import json
from functools import partial

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from plugin_models import expect_corpus_boxes, run_node, save_recipe, untyped

ANCHORS = {"aspectRatios": [1, 2, 0.5, 3, 0.33], "variance": [0.1, 0.1, 0.2, 0.2]}
SSD = {
    "numClasses": 6,
    "backgroundLabelId": 0,
    "topK": 40,
    "keepTopK": 30,
    "confidenceThreshold": 1e-8,
    "nmsThreshold": 0.45,
    "confSigmoid": 1,
    "inputOrder": [1, 2, 0],
}
BATCHED = {
    "numClasses": 4,
    "backgroundLabelId": -1,
    "topK": 120,
    "keepTopK": 110,
    "scoreThreshold": 0.8,
    "iouThreshold": 0.3,
    "clipBoxes": 0,
}
EFFICIENT = {
    "score_threshold": 0.8,
    "iou_threshold": 0.3,
    "max_output_boxes": 110,
    "background_class": -1,
    "score_activation": 0,
    "box_coding": 0,
    "plugin_version": "1",
}


@pytest.fixture
def run(boxkiln, device, tmp_path):
    return partial(run_node, boxkiln, device, tmp_path)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def around(centre, size):
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def random_boxes(random, *shape):
    return around(random.uniform(0, 1, (*shape, 2)), random.uniform(0.1, 0.5, (*shape, 2)))


def distinct_scores(random, *shape):
    return (random.permutation(np.prod(shape)).reshape(shape) + 0.5) / np.prod(shape)


def overlap(a, b, area_margin=0, shared_margin=0):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    shared = np.prod(sides + shared_margin) if sides.min() >= 0 else 0
    return shared / (np.prod(a[2:] - a[:2] + area_margin) + np.prod(b[2:] - b[:2] + area_margin) - shared)


def select(boxes, scores, threshold, iou, keep, background, top_k=None, agnostic=False, margins=(0, 0)):
    """Rows of class, score and box from one image's boxes [P, 1 or K, 4] and scores [P, K]."""
    boxes = np.broadcast_to(boxes, (*scores.shape, 4))
    candidates = [
        (label, scores[at, label], boxes[at, label])
        for label in range(scores.shape[1])
        for at in np.argsort(-scores[:, label])[:top_k]
        if label != background and scores[at, label] > threshold
    ]
    kept = []
    for label, score, box in sorted(candidates, key=lambda it: -it[1]):
        rivals = (other for other_label, _, other in kept if agnostic or other_label == label)
        if len(kept) < keep and all(overlap(box, other, *margins) <= iou for other in rivals):
            kept.append((label, score, box))
    assert len(kept) >= 20
    return np.array([[label, score, *box] for label, score, box in kept])


def padded(rows, length, label):
    return np.vstack([rows, np.tile([label, 0, 0, 0, 0, 0], (length - len(rows), 1))])


def assert_four_outputs(outputs, expected, length, padding_label):
    count, boxes, scores, classes = outputs
    assert (count.dtype, count.ravel().tolist()) == (np.int32, [len(rows) for rows in expected])
    np.testing.assert_allclose(
        np.dstack([classes, scores, boxes]),
        [padded(rows, length, padding_label) for rows in expected],
        atol=2e-5,
    )


def test_grid_anchors_are_the_worked_values(run):
    layers = run("GridAnchor_TRT", [np.zeros((1, 1))], 6, featureMapShapes=[19, 10, 5, 3, 2, 1], **ANCHORS)
    boxes, variances = np.concatenate(layers, 2).reshape(2, 1917, 4)
    expected = [
        [-0.023684, -0.023684, 0.076316, 0.076316],
        [-0.115106, -0.044395, 0.167737, 0.097026],
        [0.028947, -0.023684, 0.128947, 0.076316],
        [-0.125, -0.125, 0.225, 0.225],
        [0.012660, 0.012660, 0.987340, 0.987340],
    ]
    np.testing.assert_allclose(boxes[[0, 1, 3, 1083, 1916]], expected, atol=1e-6)
    np.testing.assert_allclose(variances, np.tile(ANCHORS["variance"], (1917, 1)))


def test_rectangular_anchors_step_by_each_side(run):
    first, _ = run(
        "GridAnchorRect_TRT", [np.zeros((1, 1))], 2, numLayers=2, featureMapShapes=[2, 5, 1, 3], **ANCHORS
    )
    boxes = first[0, 0].reshape(2, 5, 3, 4)
    np.testing.assert_allclose(boxes[1, 3, 0], [0.65, 0.7, 0.75, 0.8], atol=1e-6)


def test_flatten_concat_keeps_each_images_order(run):
    parts = [np.arange(24).reshape(2, 3, 2, 2), -np.arange(10).reshape(2, 5, 1)]
    (joined,) = run("FlattenConcat_TRT", parts, 1)
    np.testing.assert_array_equal(joined, np.hstack([it.reshape(2, -1) for it in parts])[..., None, None])


def decode(offsets, priors, variances, coding):
    size = priors[..., 2:] - priors[..., :2]
    steps = (offsets[..., [1, 0, 3, 2]] if coding == 3 else offsets) * variances
    if coding in (0, 2):
        return priors + steps * (np.tile(size, 2) if coding == 2 else 1)
    return around(priors[..., :2] + size / 2 + steps[..., :2] * size, size * np.exp(steps[..., 2:]))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"codeType": 0, "confSigmoid": 0, "confidenceThreshold": 1.9},
        {"codeType": 1, "shareLocation": 0, "varianceEncodedInTarget": 1, "backgroundLabelId": 5},
        {"codeType": 2, "isBatchAgnostic": 0, "backgroundLabelId": -1},
    ],
    ids=str,
)
def test_ssd_rows(run, changes):
    settings = SSD | changes
    random = np.random.default_rng(1)
    offsets = random.uniform(-0.3, 0.3, (3, 200, 1 if settings.get("shareLocation", 1) else 6, 4))
    logits = distinct_scores(random, 3, 200, 6) * 4 - 2
    priors = np.stack([random_boxes(random, 3, 200, 1), random.uniform(0.05, 0.15, (3, 200, 1, 4))], 1)
    inputs = [priors.reshape(3, 2, -1, 1), offsets.reshape(3, -1, 1, 1), logits.reshape(3, -1, 1, 1)]
    rows, count = run("NMSDynamic_TRT", inputs, 2, **settings)
    assert (rows.shape, count.shape, count.dtype) == ((3, 1, 30, 7), (3, 1, 1, 1), np.int32)
    for image in range(3):
        corners, variances = priors[0 if settings.get("isBatchAgnostic", 1) else image]
        variances = 1 if "varianceEncodedInTarget" in settings else variances
        boxes = decode(offsets[image], corners, variances, settings.get("codeType", 3))
        scores = sigmoid(logits[image]) if settings["confSigmoid"] else logits[image]
        expected = select(
            boxes, scores, settings["confidenceThreshold"], 0.45, 30, settings["backgroundLabelId"], 40
        )
        expected[:, 2:] = expected[:, 2:].clip(0, 1)
        assert count[image] == len(expected)
        np.testing.assert_array_equal(rows[image, 0, :, 0], image)
        np.testing.assert_allclose(rows[image, 0, :, 1:], padded(expected, 30, -1), atol=2e-5)


@pytest.mark.parametrize(
    ("op", "changes", "margins"),
    [
        ("BatchedNMS_TRT", {"clipBoxes": 1, "backgroundLabelId": 2}, (0, 0)),
        (
            "BatchedNMSDynamic_TRT",
            {"shareLocation": 0, "topK": 25, "keepTopK": 25, "iouThreshold": 0.01},
            (0, 0),
        ),
        ("BatchedNMSDynamic_TRT", {"isNormalized": 0}, (1, 1)),
        ("BatchedNMSDynamic_TRT", {"isNormalized": 0, "caffeSemantics": 0}, (1, 0)),
    ],
    ids=str,
)
def test_batched_nms(run, op, changes, margins):
    settings = BATCHED | changes
    random = np.random.default_rng(2)
    boxes = random_boxes(random, 2, 150, 1 if settings.get("shareLocation", 1) else 4) * (
        30 if margins[0] else 1
    )
    scores = distinct_scores(random, 2, 150, 4)
    outputs = run(op, [boxes, scores], 4, **settings)
    rules = [
        settings[key] for key in ("scoreThreshold", "iouThreshold", "keepTopK", "backgroundLabelId", "topK")
    ]
    expected = [select(*image, *rules, margins=margins) for image in zip(boxes, scores, strict=True)]
    for rows in expected if settings["clipBoxes"] else []:
        rows[:, 2:] = rows[:, 2:].clip(0, 1)
    assert (outputs[0].shape, outputs[3].dtype) == ((2, 1) if "Dynamic" in op else (2,), np.float32)
    assert_four_outputs(outputs, expected, settings["keepTopK"], -1)


@pytest.mark.parametrize(
    ("changes", "boxes_each", "anchored"),
    [
        ({"domain": "TRT", "background_class": [1]}, 1, False),
        ({"box_coding": 1, "max_output_boxes": 30}, 4, False),
        ({"box_coding": 1, "score_activation": 1}, 1, True),
        ({"class_agnostic": 1, "background_class": 0}, 1, True),
        ({"class_agnostic": 1}, 4, False),
    ],
    ids=str,
)
def test_efficient_nms(run, changes, boxes_each, anchored):
    settings = EFFICIENT | changes
    random = np.random.default_rng(3)
    scores = distinct_scores(random, 2, 150, 4)
    corners = random_boxes(random, 1 if anchored else 2, 150, boxes_each)
    size = corners[..., 2:] - corners[..., :2]
    coded = np.concatenate([corners[..., :2] + size / 2, size], -1) if settings["box_coding"] else corners
    inputs = [coded, np.log(scores / (1 - scores)) if settings["score_activation"] else scores]
    if anchored:
        offsets = random.uniform(-0.04, 0.04, (2, 150, 1, 4))
        inputs = [offsets[:, :, 0], inputs[1], coded[:, :, 0]]
        corners = decode(offsets, corners, 1, settings["box_coding"])
    outputs = run("EfficientNMS_TRT", inputs, 4, **settings)
    keep, agnostic = settings["max_output_boxes"], "class_agnostic" in settings
    background = np.ravel(settings["background_class"])[0]
    expected = [
        select(*it, 0.8, 0.3, keep, background, None, agnostic) for it in zip(corners, scores, strict=True)
    ]
    assert (outputs[0].shape, outputs[3].dtype) == ((2, 1), np.int32)
    assert_four_outputs(outputs, expected, keep, 0)


def test_only_efficient_nms_acts_at_its_thresholds(run):
    boxes = np.array([[[0, 0, 2, 2], [0, 0, 2, 1], [5, 5, 6, 6]]])
    scores = np.array([[[0.75], [0.625], [0.5]]])
    efficient = run(
        "EfficientNMS_TRT", [boxes, scores], 4, **EFFICIENT | {"score_threshold": 0.5, "iou_threshold": 0.5}
    )
    batched = run(
        "BatchedNMS_TRT",
        [boxes, scores],
        4,
        **BATCHED | {"numClasses": 1, "scoreThreshold": 0.5, "iouThreshold": 0.5},
    )
    assert efficient[2][0, :3].tolist() == [0.75, 0.5, 0]
    assert batched[2][0, :3].tolist() == [0.75, 0.625, 0]


BOXES_AND_SCORES = [(1, 9, 1, 4), (1, 9, 4)]
SSD_INPUTS = [(1, 2, 40, 1), (1, 40, 1, 1), (1, 60, 1, 1)]


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "cause"),
    [
        ("NMS_TRT", SSD_INPUTS, SSD | {"numClasses": 91}, "numClasses is 91"),
        ("NMS_TRT", SSD_INPUTS, SSD | {"inputOrder": [0, 1, 2]}, "inputOrder"),
        ("NMS_TRT", SSD_INPUTS, SSD | {"inputOrder": [0, 1, 1]}, "inputOrder must hold"),
        ("NMS_TRT", SSD_INPUTS, SSD | {"keepTopK": 41}, "more than topK"),
        ("NMS_TRT", SSD_INPUTS, SSD | {"shareLocation": 0}, "shareLocation is 0"),
        ("NMS_TRT", SSD_INPUTS, SSD | {"codeType": 4}, "codeType must be from 0 to 3"),
        ("NMS_TRT", SSD_INPUTS[:2], SSD, "has 2 inputs"),
        ("BatchedNMS_TRT", BOXES_AND_SCORES, BATCHED | {"numClasses": 5}, "numClasses is 5"),
        ("BatchedNMS_TRT", BOXES_AND_SCORES, BATCHED | {"backgroundLabelId": 4}, "backgroundLabelId"),
        ("BatchedNMS_TRT", BOXES_AND_SCORES, BATCHED | {"topk": 4}, "no attribute 'topk'"),
        ("BatchedNMS_TRT", BOXES_AND_SCORES, BATCHED | {"topK": None}, "'topK' is missing"),
        ("EfficientNMS_TRT", BOXES_AND_SCORES, EFFICIENT | {"iou_threshold": 45}, "from 0 to 1"),
        ("EfficientNMS_TRT", [(1, 9, 4), (1, 4, 9)], EFFICIENT, "are not [N, P"),
        ("EfficientNMS_TRT", [*BOXES_AND_SCORES, (1, 8, 4)], EFFICIENT, "anchors of shape"),
        ("GridAnchor_TRT", [(1, 1)], ANCHORS | {"featureMapShapes": [3, 2]}, "numLayers is 6"),
        ("FlattenConcat_TRT", [(1, 3), (2, 3)], {}, "differ in batch"),
    ],
)
def test_inconsistent_attributes_are_named(run, op, shapes, attributes, cause):
    message = run(op, [np.zeros(shape) for shape in shapes], 1, status=2, **attributes)
    assert "'tail'" in message
    assert cause in message


def ultraface_priors(model):
    """The model holds its priors as the constants of its own decoding."""
    constants = {
        node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"
    }
    corners = around(*(numpy_helper.to_array(constants[name]) for name in ("467", "465")))
    return np.stack([corners, np.broadcast_to(ANCHORS["variance"], corners.shape)], 1).reshape(1, 2, -1, 1)


def ultraface_tail(op):
    common = {"numClasses": 2, "backgroundLabelId": 0, "topK": 400, "keepTopK": 200}
    four = ["count", "kept", "a", "b"]
    if op == "BatchedNMS_TRT":
        return [
            helper.make_node(op, ["boxes", "scores"], four, scoreThreshold=0.5, iouThreshold=0.3, **common)
        ]
    if op == "EfficientNMS_TRT":
        # This one is given pixels, with y first.
        to_pixels = np.kron(np.eye(2), [[0, 320], [240, 0]]).astype(np.float32)
        return [
            helper.make_node("Constant", [], ["to_pixels"], value=numpy_helper.from_array(to_pixels)),
            helper.make_node("MatMul", ["boxes", "to_pixels"], ["pixels"]),
            helper.make_node(
                op, ["pixels", "scores"], four, **EFFICIENT | {"score_threshold": 0.5, "background_class": 0}
            ),
        ]
    return [
        helper.make_node("FlattenConcat_TRT", ["342", "388", "428", "458"], ["offsets"]),
        helper.make_node(
            op,
            ["offsets", "priors", "scores"],
            ["NMS", "NMS_1"],
            codeType=1,
            confidenceThreshold=0.5,
            nmsThreshold=0.3,
            **common,
        ),
    ]


@pytest.mark.parametrize("op", ["NMS_TRT", "BatchedNMS_TRT", "EfficientNMS_TRT"])
def test_ultraface_finds_its_faces_through_a_plugin(boxkiln, device, corpus, tmp_path, op):
    model = onnx.load(corpus / "models/ultraface_rfb_320.onnx")
    model.graph.initializer.append(
        numpy_helper.from_array(ultraface_priors(model).astype(np.float32), "priors")
    )
    model.graph.node.extend(ultraface_tail(op))
    del model.graph.output[:]
    model.graph.output.extend(untyped(model.graph.node[-1].output))
    onnx.save(model, tmp_path / "model.onnx")
    recipe = save_recipe(
        tmp_path / "recipe.json",
        "ssd" if op == "NMS_TRT" else "efficient-nms",
        input={"resize": "stretch", "mean": [127] * 3, "std": [128] * 3},
        head={"y_first": op == "EfficientNMS_TRT"},
        select={"score": 0.7},
        labels="background-face",
    )
    engine = tmp_path / "model.engine"
    built = boxkiln("build", tmp_path / "model.onnx", "-o", engine, "--recipe", recipe, "--device", device)
    assert "host steps: none" in built.stdout + built.stderr

    images = json.loads((corpus / "expected/ultraface_rfb_320.json").read_text())["images"]
    detect = partial(
        boxkiln, "detect", engine, *(corpus / "images" / name for name in images), "--device", device
    )
    result = detect("--json")
    assert "drops boxes" not in result.stderr
    expect_corpus_boxes(result, images)
    assert "drops boxes that score below 0.5" in detect("--score", 0.2).stderr


def test_a_score_below_that_of_standard_suppression_names_the_floor(boxkiln, device, corpus):
    model, image = corpus / "models/picodet_xs_320_nms.onnx", corpus / "images/bus.jpg"
    result = boxkiln("detect", model, image, "--recipe", "picodet", "--score", 0.001, "--device", device)
    assert "drops boxes that score below" in result.stderr
