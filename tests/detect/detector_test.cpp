#include "boxkiln/detector.h"

#include <cmath>

#include "base/convert.h"
#include "boxkiln/image.h"
#include "build/source.h"
#include "detect/reference.h"
#include "graph/node_writer.h"
#include "recipe/planted_model.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

/// An output that is zero but for the start of one row.
struct Planted {
  std::string name;
  Shape shape;
  std::int64_t row = 0;
  std::vector<float> values;
  float elsewhere = 0;
};

/// A network that gives the same outputs for any picture.
Graph network(const Shape& input, const std::vector<Planted>& outputs, DataType type = DataType::float32) {
  Graph graph;
  NodeWriter write(graph);
  const ValueId pixels = write.reshape(write.cast(graph.add_input("image", type, input)), {-1});
  const ValueId zero = write.mul(write.columns(pixels, 0, 1), write.scalar(0));
  for (const Planted& output : outputs) {
    std::vector<float> values(element_count(output.shape), output.elsewhere);
    std::ranges::copy(output.values, values.begin() + output.row * output.shape.back());
    graph.add_output(output.name, write.add(write.constant(output.shape, values), zero));
  }
  return graph;
}

/// Three classes on 64x32, with one box of class 2 in the last cell of stride 16.
Graph small_yolox(std::int64_t batch = 1, float objectness = 0.5F) {
  return network({batch, 3, 32, 64},
                 {{"out", {batch, 42, 8}, 39, {0.5F, 0, 0, std::log(0.5F), objectness, 0, 0.25F, 1}}});
}

class DetectorOn : public EngineFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  Engine engine_of(Graph graph, const BuildOptions& build = {}) {
    return make_engine(std::move(graph), build, on(GetParam()));
  }

  std::vector<Detection> detect(Graph graph, const Recipe& recipe, int width, int height) {
    return Detector(engine_of(std::move(graph)), recipe).detect(Image(width, height));
  }
};

TEST_P(DetectorOn, NumbersTheClassesThatADefaultLabelSetDoesNotFit) {
  expect_one(detect(small_yolox(), Recipe::load("yolox"), 128, 40), "2", 0.5F, {96, 24, 128, 40});
  EXPECT_TRUE(heard("3 classes")) << notices;
}

TEST_P(DetectorOn, UsesTheStoredRecipeAndOutlivesItsEngine) {
  const std::string recipe = R"({"version": 1, "preset": "yolox", "labels": ["a", "b", "c"]})";
  Detector detector(engine_of(small_yolox(), {.recipe = Recipe::parse(recipe)}));
  expect_one(detector.detect(Image(64, 32)), "c", 0.5F, {48, 12, 64, 20});
}

TEST_P(DetectorOn, FillsAFixedBatch) {
  Detector detector(engine_of(small_yolox(2)), Recipe::load("yolox"));
  const Image image(64, 32);
  std::vector<std::size_t> counts;
  for (const auto& found : detector.detect(std::vector<ImageView>(3, image))) counts.push_back(found.size());
  EXPECT_EQ(counts, (std::vector<std::size_t>{1, 0, 1}));
  EXPECT_TRUE(detector.detect(std::span<const ImageView>()).empty());
}

TEST_P(DetectorOn, LeavesBoxesThatTheNetworkHasDecoded) {
  Graph graph = network({1, 3, 32, 64}, {{"out", {1, 42, 6}, 7, {3, 3, 2, 2, 0, 0}, -20}});
  graph.outputs[0].value = NodeWriter(graph).apply(Function::exp, {graph.outputs[0].value});
  const float low = std::exp(3.0F) - std::exp(2.0F) / 2;
  const float high = low + std::exp(2.0F);
  expect_one(detect(graph, Recipe::load("yolox"), 64, 32), "0", 1, {low, low, high, high});
}

TEST_P(DetectorOn, FindsOutputsInAnyOrder) {
  const Graph graph = network({1, 3, 16, 32}, {{"a", {1, 2, 1}, 1, {0.8F}},
                                               {"b", {1, 8, 4}},
                                               {"c", {1, 2, 3}, 1, {0, 1, 0}},
                                               {"d", {1, 8, 3}},
                                               {"e", {1, 2, 4}, 1, {0.5F, 0.5F, 0, 0}},
                                               {"f", {1, 8, 1}}});
  // The picture is too large for this fixed input, so it is halved.
  expect_one(detect(graph, Recipe::load("yunet"), 64, 32), "1", 0.8F, {32, 0, 64, 32});
}

TEST_P(DetectorOn, TakesJoinedBlazeFaceOutputsAtAnotherSize) {
  const Graph graph = network({1, 256, 256, 3}, {{"boxes", {1, 896, 16}, 512 + 6, {2, 4, 20, 10}},
                                                 {"scores", {1, 896, 1}, 512 + 6, {2}, -9}});
  expect_one(detect(graph, Recipe::load("blazeface"), 256, 128), "face", 0.8808F, {40, 7.5F, 60, 12.5F});
}

TEST_P(DetectorOn, DropsTheLastColumnOfDetr) {
  const Graph graph = network({1, 3, 8, 8}, {{"logits", {1, 2, 4}, 0, {0, 0, 0, 9, 0, std::log(17.0F), 0, 0}},
                                             {"pred_boxes", {1, 2, 4}, 1, {0.5F, 0.5F, 0.2F, 2}}});
  expect_one(detect(graph, Recipe::load("detr"), 100, 50), "1", 0.85F, {40, 0, 60, 50});
}

TEST_P(DetectorOn, FeedsTheInputsOwnType) {
  const auto engine_taking = [&](DataType type) {
    return engine_of(network({1, 3, 32, 64}, {{"out", {1, 42, 8}}}, type));
  };
  const Image image(64, 16);
  for (const DataType type : {DataType::uint8, DataType::float16}) {
    const Tensor fed = network_inputs(engine_taking(type), Recipe::load("yolox"), image).at(0);
    EXPECT_EQ(fed.type(), type);
    EXPECT_EQ(to_floats(fed).back(), 114);
  }
  EXPECT_ERROR(Detector(engine_taking(DataType::uint8), Recipe::load("detr")),
               "cannot hold its pixel values");
}

TEST_P(DetectorOn, SaysWhyARecipeDoesNotFit) {
  const Recipe yolox = Recipe::load("yolox");
  EXPECT_ERROR(detect(network({1, 1, 32, 64}, {{"out", {1, 42, 8}}}), yolox, 8, 8), "Nx3xHxW");
  EXPECT_ERROR(detect(network({1, 3, 32, 64}, {{"out", {1, 126, 8}}}), yolox, 8, 8), "126 candidates");
  EXPECT_ERROR(detect(network({2, 3, 32, 64}, {{"out", {1, 42, 8}}}), yolox, 8, 8), "2 pictures go in");
  EXPECT_ERROR(detect(network({1, 3, -1, -1}, {{"out", {1, 42, 8}}}), Recipe::load("ultraface"), 8, 8),
               "--shape");
  EXPECT_ERROR(detect(small_yolox(), yolox.with({.labels = "coco80"}), 8, 8),
               "80 labels, but the model has 3");
  EXPECT_ERROR(detect(small_yolox(1, 7), yolox, 8, 8), "score of 7");
  EXPECT_ERROR(Detector(engine_of(small_yolox()), yolox).detect(ImageView()), "no pixels");
}

INSTANTIATE_TEST_SUITE_P(Devices, DetectorOn, ::testing::Values("cpu", "cuda"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace boxkiln::testing
