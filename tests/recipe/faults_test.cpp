#include <cmath>

#include "base/convert.h"
#include "boxkiln/build.h"
#include "boxkiln/image.h"
#include "detect/detector_access.h"
#include "engine/segmented_program.h"
#include "recipe/planted_model.h"
#include "support/devices.h"
#include "support/errors.h"

// NaN and infinity are errors, never a shorter list.
namespace boxkiln::testing {
namespace {

const Shape kCanvas{1, 3, 64, 96};
constexpr std::array kFaults{NAN, INFINITY, -INFINITY};

class FaultsOn : public Recognising, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  std::vector<Detection> boxes_of(const PlantedModel& model) { return detect(model, 96, 64, GetParam()); }
};

TEST_P(FaultsOn, AnyScoreOfAGridCounts) {
  for (const float fault : kFaults) {
    // The class that is not the best, and then the objectness, of a row beside a good one.
    for (const std::int64_t column : {7, 4}) {
      const PlantedModel::Values values{{0, {9, 9, 9, 9, 1, 1}}, {80 + 5, {0.1F}}, {80 + column, {fault}}};
      EXPECT_ERROR(boxes_of(PlantedModel(kCanvas).output("rows", {1, 378, 8}, values)),
                   "output 'rows' gave a score that is NaN or infinite; in fp16");
    }
  }
}

TEST_P(FaultsOn, ALogitCountsThoughItsProbabilityIsFinite) {
  for (const char* type : {"detr", "rt_detr"}) {
    write("config.json", std::string(R"({"model_type": ")") + type + "\"}");
    for (const float fault : kFaults) {
      const auto model = PlantedModel(kCanvas)
                             .output("logits", {1, 4, 3}, {{4, {fault}}}, -9)
                             .output("pred_boxes", {1, 4, 4});
      EXPECT_ERROR(boxes_of(model), "output 'logits' gave a score") << type << " " << fault;
    }
  }
  write("config.json", R"({"model_type": "detr"})");
  EXPECT_ERROR(
      boxes_of(
          PlantedModel(kCanvas).output("logits", {1, 4, 3}, {{5, {NAN}}}).output("pred_boxes", {1, 4, 4})),
      "output 'logits' gave a score");
}

TEST_P(FaultsOn, ABoxCountsOnlyIfItWouldBeReported) {
  const auto with_score = [](float score) {
    return PlantedModel({3, 64, 96})
        .output("boxes", {2, 4}, {{0, {NAN}}})
        .output("scores", {2}, {{0, {score}}})
        .integer_output("labels", {2});
  };
  EXPECT_TRUE(boxes_of(with_score(0.1F)).empty());
  EXPECT_ERROR(boxes_of(with_score(0.9F)), "output 'boxes' gave a box that is NaN or infinite");
}

/// Its scores are 0.5 for a black picture. For a white one a square overflows, and the difference is NaN.
PlantedModel overflowing(const Shape& scores) {
  PlantedModel model(kCanvas);
  model.tensor("blank", scores)
      .onnx.constant("gain", make_tensor<float>({}, {1e30F}))
      .node("Mul", {"pixel", "gain"}, {"large"})
      .node("Mul", {"large", "large"}, {"square"})
      .node("Sub", {"square", "square"}, {"difference"})
      .node("Add", {"blank", "difference"}, {"logits"})
      .node("Sigmoid", {"logits"}, {"scores"});
  return model;
}

Image white() {
  Image image(96, 64);
  std::ranges::fill(image.pixels(), 255);
  return image;
}

TEST_P(FaultsOn, AnOverflowSpoilsOnlyItsOwnPictureAndCostsNoHostStep) {
  PlantedModel model = overflowing({1, 2, 126});
  model.tensor("boxes", {1, 4, 126}, {}, 20)
      .onnx.node("Concat", {"boxes", "scores"}, {"o"}, {{"axis", 1}})
      .output("o");
  Detector detector(open(model, GetParam()));
  EXPECT_ERROR(detector.detect(white()), "output 'o' gave a score");
  EXPECT_EQ(detector.detect(Image(96, 64)).size(), 1);
  for (const StepInfo& step : DetectorAccess::program(detector).steps())
    EXPECT_NE(step.tactic, kHostTactic) << step.name;
}

/// Makes torchvision's outputs from the boxes that `places` lists.
void list_boxes(PlantedModel& model) {
  model.tensor("all boxes", {5, 4}, {{0, {0, 0, 9, 9}}})
      .tensor("all scores", {5}, {}, 0.9F)
      .onnx.node("Reshape", {"places", "all"}, {"kept"})
      .node("Gather", {"all boxes", "kept"}, {"boxes"})
      .node("Gather", {"all scores", "kept"}, {"confidences"})
      .shaped_output("boxes", {-1, 4})
      .shaped_output("confidences", {-1})
      .shaped_output("kept", {-1}, DataType::int64);
}

TEST_P(FaultsOn, AThresholdOrASuppressionInsideTheModelHidesNothing) {
  PlantedModel threshold = overflowing({5});
  threshold.onnx.node("Greater", {"scores", "nought"}, {"passes"}).node("NonZero", {"passes"}, {"places"});
  PlantedModel suppression = overflowing({1, 1, 5});
  suppression.tensor("candidates", {1, 5, 4})
      .onnx.constant("five", integer_list({5}))
      .node("NonMaxSuppression", {"candidates", "scores", "five"}, {"triples"})
      .node("Gather", {"triples", "all"}, {"places"}, {{"axis", 1}});
  for (PlantedModel* model : {&threshold, &suppression}) {
    list_boxes(*model);
    for (const std::int64_t batch : {1, 2}) {
      Detector detector(open_model(write("m.onnx", model->bytes()), {.batch = batch}, on(GetParam())));
      const Image black(96, 64);
      const Image bright = white();
      std::vector<ImageView> pictures(batch, black);
      EXPECT_EQ(detector.detect(pictures).back().size(), 5);
      pictures.back() = bright;
      EXPECT_ERROR(detector.detect(pictures),
                   "tensor 'scores', from which the model selects its output 'boxes'");
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, FaultsOn, ::testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace boxkiln::testing
