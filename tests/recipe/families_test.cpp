#include <cmath>

#include "base/convert.h"
#include "recipe/planted_model.h"
#include "support/devices.h"

// Each family's layout, recognised and decoded. A canvas of 96x64 has 126 cells at strides 8, 16 and 32.
namespace boxkiln::testing {
namespace {

const Shape kCanvas{1, 3, 64, 96};
constexpr std::int64_t kCells = 126;

class FamilyOn : public Recognising, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  /// A square picture of 128 is halved, and lies 16 pixels from the left of a letterbox.
  std::vector<Detection> boxes_of(const PlantedModel& model, const std::string& preset) {
    std::vector<Detection> found = detect(model, 128, 128, GetParam());
    EXPECT_TRUE(heard("(recipe '" + preset + "')")) << notices;
    return found;
  }

  /// The centre and size of what is 32, 48, 96, 80 in that picture, in one column of a table.
  static PlantedModel::Values box_in_column(std::int64_t at) {
    return {{at, {48}}, {kCells + at, {32}}, {2 * kCells + at, {32}}, {3 * kCells + at, {16}}};
  }
  const Box box{32, 48, 96, 80};
};

TEST_P(FamilyOn, Yolov5HasThreeRowsForEachCell) {
  const auto model =
      PlantedModel(kCanvas).output("o", {1, 3 * kCells, 8}, {{80, {48, 32, 32, 16, 0.5F, 0, 0.8F}}});
  expect_one(boxes_of(model, "yolov5"), "1", 0.4F, box);
}

TEST_P(FamilyOn, Yolov5LevelsAreDecodedWithItsAnchors) {
  // The second anchor of stride 16, 62x45, in row 1 and column 2.
  const std::int64_t row = (24 + 6 + 2) * 7;
  const auto model = PlantedModel(kCanvas)
                         .output("c", {1, 3, 2, 3, 7}, {}, -20)
                         .output("a", {1, 3, 8, 12, 7}, {}, -20)
                         .output("b", {1, 3, 4, 6, 7}, {{row, {0, 0, 0, 0, 20, -20, 0}}}, -20)
                         .metadata("stride", "32")
                         .metadata("names", "['cat', 'dog']");
  expect_one(boxes_of(model, "yolov5"), "dog", 0.5F, {0, 3, 110, 93});
  EXPECT_TRUE(heard("default anchors"));
}

TEST_P(FamilyOn, Yolov7RowsHaveTheClassBeforeTheScore) {
  expect_one(
      boxes_of(PlantedModel(kCanvas).output("o", {3, 7}, {{7, {0, 32, 24, 64, 40, 2, 0.9F}}}), "yolov7-nms"),
      "car", 0.9F, box);
}

TEST_P(FamilyOn, Yolov8HasAColumnForEachCell) {
  PlantedModel::Values values = box_in_column(9);
  values[6 * kCells + 9] = {0.6F};
  expect_one(boxes_of(PlantedModel(kCanvas).output("o", {1, 7, kCells}, values), "yolov8"), "2", 0.6F, box);
}

TEST_P(FamilyOn, Yolov8KeyPointsAndMasksAreNotClasses) {
  PlantedModel::Values values = box_in_column(9);
  values[4 * kCells + 9] = {0.6F, 0};
  values[6 * kCells + 9] = {55};
  const auto pose = PlantedModel(kCanvas)
                        .output("o", {1, 11, kCells}, values)
                        .metadata("task", "pose")
                        .metadata("names", "{0: 'hand'}");
  expect_one(boxes_of(pose, "yolov8"), "hand", 0.6F, box);
  const auto masks = PlantedModel(kCanvas).output("o", {1, 38, kCells}, values).output("p", {1, 32, 16, 24});
  expect_one(boxes_of(masks, "yolov8"), "0", 0.6F, box);
}

TEST_P(FamilyOn, EndToEndRowsAreNotSuppressed) {
  const auto model = PlantedModel(kCanvas)
                         .output("o", {1, 300, 6}, {{0, {32, 24, 64, 40, 0.9F, 1, 32, 24, 64, 40, 0.8F, 1}}})
                         .metadata("task", "detect")
                         .metadata("args", "{'batch': 1, 'opset': None, 'nms': True}")
                         .metadata("names", "{0: 'a', 1: 'b'}");
  const std::vector<Detection> found = boxes_of(model, "yolov10");
  ASSERT_EQ(found.size(), 2);
  expect_one({found[1]}, "b", 0.8F, box);
}

TEST_P(FamilyOn, UltralyticsRtDetrGivesClassesOrItsChoice) {
  const auto classes =
      PlantedModel(kCanvas).output("o", {1, 300, 7}, {{7, {0.5F, 0.5F, 0.5F, 0.25F, 0, 0, 0.7F}}});
  expect_one(boxes_of(classes, "ultralytics-rtdetr"), "2", 0.7F, box);
  const auto choice = PlantedModel(kCanvas)
                          .output("o", {1, 300, 6}, {{6, {0.5F, 0.5F, 0.5F, 0.25F, 0.7F, 2}}})
                          .metadata("head", "RTDETRDecoder")
                          .metadata("names", "{0: 'a', 1: 'b', 2: 'c'}");
  expect_one(boxes_of(choice, "ultralytics-rtdetr"), "c", 0.7F, box);
}

TEST_P(FamilyOn, NanoDetPlusJoinsClassesAndBins) {
  // Cell 2 of row 2 at stride 8, and two strides to each side.
  const std::int64_t cell = 26;
  PlantedModel model(kCanvas);
  model.tensor("logits", {1, kCells, 2}, {{2 * cell + 1, {0}}}, -20)
      .tensor("bins", {1, kCells, 12}, {{12 * cell, {0, 0, 30, 0, 0, 30, 0, 0, 30, 0, 0, 30}}})
      .onnx.node("Sigmoid", {"logits"}, {"scores"})
      .node("Concat", {"scores", "bins"}, {"o"}, {{"axis", 2}})
      .output("o");
  expect_one(boxes_of(model, "nanodet"), "1", 0.5F, {0, 0, 32 * 128 / 96.0F, 64});
}

TEST_P(FamilyOn, RawPicoDetSuppressesWithinEachClass) {
  // Columns 3 to 5 of row 3 at stride 8, and three strides to each side: neighbours have an IoU of 0.71.
  const std::int64_t cell = 3 * 12 + 3;
  PlantedModel::Values bins;
  for (std::int64_t side = 0; side < 12; ++side) bins[16 * cell + 4 * side + 3] = {30};
  PlantedModel model(kCanvas);
  model.output("scores", {1, 96, 2}, {{2 * cell, {0.7F, 0, 0.9F, 0, 0, 0.8F}}})
      .output("bins", {1, 96, 16}, bins);
  for (const std::int64_t cells : {24, 6, 2}) {
    const std::string level = std::to_string(cells);
    model.output("scores" + level, {1, cells, 2}).output("bins" + level, {1, cells, 16});
  }
  write("infer_cfg.yml", "label_list: [cat, dog]\n");
  const std::vector<Detection> found = boxes_of(model, "picodet-raw");
  ASSERT_EQ(found.size(), 2);
  expect_one({found[0]}, "cat", 0.9F, {16, 8, 80, 104});
  expect_one({found[1]}, "dog", 0.8F, {20 * 128 / 96.0F, 8, 68 * 128 / 96.0F, 104});
}

TEST_P(FamilyOn, FullRangeBlazeFaceHasOneAnchorInEachCellOfStrideFour) {
  // Column 5 of row 3, whose centre is 22, 14.
  const std::int64_t cell = 3 * 16 + 5;
  const auto model = PlantedModel({1, 64, 64, 3})
                         .output("a", {1, 256, 16}, {{16 * cell, {10, 18, 32, 16}}})
                         .output("b", {1, 256, 1}, {{cell, {2}}}, -20);
  expect_one(boxes_of(model, "blazeface"), "face", 0.8808F, box);
}

PlantedModel detr(const Shape& picture) {
  return PlantedModel(picture)
      .output("logits", {1, 2, 3}, {{3, {0, std::log(8.0F), 0}}}, -9)
      .output("pred_boxes", {1, 2, 4}, {{4, {0.5F, 0.5F, 0.5F, 0.25F}}});
}

TEST_P(FamilyOn, DetrTakesASoftmax) {
  write("config.json", R"({"model_type": "detr", "id2label": {"1": "dog", "0": "cat"}})");
  expect_one(boxes_of(detr(kCanvas), "detr"), "dog", 0.8F, box);
}

TEST_P(FamilyOn, RtDetrGivesAQueryUnderSeveralClassesButOnlyAsManyAsItHasQueries) {
  write("config.json", R"({"model_type": "d_fine"})");
  const auto model = PlantedModel(kCanvas)
                         .output("pred_boxes", {1, 2, 4}, {{4, {0.5F, 0.5F, 0.5F, 0.25F}}})
                         .output("logits", {1, 2, 4}, {{4, {1, -9, 3, 2}}}, -9);
  const std::vector<Detection> found = boxes_of(model, "hf-rtdetr");
  ASSERT_EQ(found.size(), 2);
  expect_one({found[0]}, "2", 0.9526F, box);
  expect_one({found[1]}, "3", 0.8808F, box);
}

TEST_P(FamilyOn, RfDetrCallsItsLogitsLabels) {
  const auto model = PlantedModel(kCanvas)
                         .output("dets", {1, 5, 4}, {{4, {0.5F, 0.5F, 0.5F, 0.25F}}})
                         .output("labels", {1, 5, 91}, {{91 + 1, {2}}}, -9);
  expect_one(boxes_of(model, "rf-detr"), "person", 0.8808F, box);
}

TEST_P(FamilyOn, APixelMaskCoversThePictureAndNotItsPadding) {
  write("config.json", R"({"model_type": "deformable_detr"})");
  // The logit is the share of the mask that is set.
  PlantedModel model({1, 3, -1, -1});
  model.output("pred_boxes", {1, 1, 4}, {{0, {0.5F, 0.5F, 0.5F, 0.25F}}})
      .onnx.input("pixel_mask", {1, -1, -1}, DataType::int64)
      .node("Cast", {"pixel_mask"}, {"ones"}, {{"to", 1}})
      .node("ReduceMean", {"ones"}, {"logits"})
      .output("logits");
  write("preprocessor_config.json", R"({"size": {"shortest_edge": 24, "longest_edge": 48}})");
  expect_one(boxes_of(model, "deformable-detr"), "0", 0.7311F, box);
  write("preprocessor_config.json",
        R"({"size": {"max_height": 32, "max_width": 64}, "pad_size": {"height": 32, "width": 64}})");
  expect_one(boxes_of(model, "deformable-detr"), "0", 0.6225F, box);
}

TEST_P(FamilyOn, TorchvisionTakesOnePictureAtItsOwnSize) {
  const auto model = PlantedModel({3, -1, -1})
                         .output("x", {2, 4}, {{4, {32, 48, 96, 80}}})
                         .integer_output("y", {2}, {{1, {3}}})
                         .output("z", {2}, {{1, {0.9F}}});
  expect_one(boxes_of(model, "torchvision"), "car", 0.9F, box);
}

TEST_P(FamilyOn, TensorFlowGivesTopBeforeLeftAndACount) {
  const auto model =
      PlantedModel({-1, -1, -1, 3}, DataType::uint8)
          .output("detection_boxes:0", {1, 2, 4}, {{0, {0.375F, 0.25F, 0.625F, 0.75F, 0, 0, 1, 1}}})
          .output("detection_classes:0", {1, 2}, {{0, {1, 2}}})
          .output("detection_scores:0", {1, 2}, {{0, {0.9F, 0.8F}}})
          .output("raw_detection_scores:0", {1, 2})
          .output("num_detections:0", {1}, {{0, {1}}});
  expect_one(boxes_of(model, "tensorflow"), "person", 0.9F, box);
}

TEST_P(FamilyOn, MmDetectionFollowsItsPipeline) {
  const auto model = PlantedModel({1, 3, -1, -1})
                         .output("dets", {1, 2, 5}, {{0, {10, 15, 30, 25, 0.9F}}})
                         .integer_output("labels", {1, 2}, {{0, {2}}});
  write("pipeline.json", R"({"pipeline": {"tasks": [{"transforms": [{"type": "LoadImageFromFile"},
      {"type": "Resize", "keep_ratio": true, "size": [40, 70]}, {"type": "Pad", "size_divisor": 32}]}]}})");
  expect_one(boxes_of(model, "mmdet"), "car", 0.9F, box);
}

TEST_P(FamilyOn, PaddleIsGivenTheResizedSizeAndTheScale) {
  // Its box is the scale and then the size, both with the height first.
  PlantedModel model(kCanvas);
  model.tensor("start", {1, 2}, {{0, {1, 0.9F}}})
      .onnx.input("im_shape", {1, 2})
      .input("scale_factor", {1, 2})
      .node("Concat", {"start", "scale_factor", "im_shape"}, {"rows"}, {{"axis", 1}})
      .output("rows");
  write("inference.yml", "label_list:\n- cat\n- 'hot dog'\n");
  expect_one(boxes_of(model, "picodet"), "hot dog", 0.9F, {0.5F, 0.75F, 64, 96});
}

TEST_P(FamilyOn, TensorRtsLayoutsAreKnownByTheirShapes) {
  const auto ssd =
      PlantedModel(kCanvas).output("NMS", {1, 1, 5, 7}, {{0, {0, 1, 0.9F, 0.25F, 0.375F, 0.75F, 0.625F}}});
  expect_one(boxes_of(ssd, "ssd"), "person", 0.9F, box);
  const auto efficient = PlantedModel(kCanvas)
                             .integer_output("num_dets", {1, 1}, {{0, {1}}})
                             .output("det_boxes", {1, 5, 4}, {{0, {32, 24, 64, 40}}})
                             .output("det_scores", {1, 5}, {{0, {0.9F}}})
                             .integer_output("det_classes", {1, 5}, {{0, {2}}});
  expect_one(boxes_of(efficient, "efficient-nms"), "car", 0.9F, box);
  EXPECT_TRUE(
      boxes_of(PlantedModel(kCanvas).output("a", {1, 12, 4, 6}).output("b", {1, 3, 4, 6}), "detectnet")
          .empty());
}

INSTANTIATE_TEST_SUITE_P(Devices, FamilyOn, ::testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace boxkiln::testing
