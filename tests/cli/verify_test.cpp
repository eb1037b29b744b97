#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "boxkiln/image.h"
#include "build/source.h"
#include "cli/program.h"
#include "graph/ops/convolution.h"
#include "support/corpus.h"
#include "support/devices.h"
#include "support/onnx_writer.h"

namespace boxkiln::testing {
namespace {

class VerifyCommand : public ProgramFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  Outcome verify(Words arguments) const {
    arguments.insert(arguments.begin(), {"verify", "--device", GetParam()});
    return boxkiln(arguments);
  }
};

TEST_P(VerifyCommand, SaysWhatItComparedWith) {
  const Outcome outcome = verify({write("m.onnx", small_model())});
  EXPECT_TRUE(outcome.printed("reference: ONNX Runtime 1."));
  EXPECT_TRUE(outcome.printed("PASSED: the tensors agree; detections were not checked"));
  EXPECT_TRUE(verify({"m.onnx", "--json"}).printed(R"("passed":true)"));
}

TEST_P(VerifyCommand, FailsWhenOneBiasIsDropped) {
  REQUIRE_CORPUS();
  const std::string model = corpus_path("models/yolox_nano.onnx");
  ModelSource source = read_source(model, {});
  apply_options(source, {.recipe = Recipe::load("yolox")});
  std::vector<Node*> biased;
  for (Node& node : source.contents.graph.nodes) {
    if (node.as<Conv>() != nullptr && node.input(kLayerBias) != kNoValue) biased.push_back(&node);
  }
  biased.at(biased.size() / 2)->inputs.resize(kLayerBias);
  write("dropped.engine", encode_engine(source.contents));
  EXPECT_TRUE(verify({model, "--engine", "dropped.engine"}).printed("FAILED: 1 of 1 tensors differ", 1));
  EXPECT_TRUE(verify({model, "--engine", "dropped.engine", "--image", corpus_path("images/bus.jpg")})
                  .printed("FAILED", 1));
}

TEST_P(VerifyCommand, NamesTheLayerWithOneChangedWeight) {
  REQUIRE_CORPUS();
  const std::string model = corpus_path("models/ultraface_rfb_320.onnx");
  EXPECT_TRUE(verify({model, "--layers"}).printed("tensors compared\n  all agree\nPASSED"));

  ModelSource source = read_source(model, {});
  apply_options(source, {});
  Graph& graph = source.contents.graph;
  const Node& layer = *std::ranges::find_if(graph.nodes.begin() + 12, graph.nodes.end(),
                                            [](const Node& node) { return node.as<Conv>() != nullptr; });
  Tensor& weights = graph.values[layer.inputs[kLayerWeights]].constant;
  weights = weights.clone();
  weights.values<float>()[4] += 5;
  write("changed.engine", encode_engine(source.contents));
  const std::string tensor = graph.values[layer.outputs[0]].name;
  const Outcome outcome = verify({model, "--engine", "changed.engine", "--layers"});
  EXPECT_TRUE(outcome.printed(text("(Conv), tensor '{}' ", tensor), 1));
  EXPECT_TRUE(outcome.printed("\n  largest error ", 1));
  const Outcome in_fp16 =
      verify({model, "--engine", "changed.engine", "--layers", "--json", "--precision", "fp16"});
  EXPECT_EQ(nlohmann::json::parse(in_fp16.out)["layers"]["first_difference"]["name"], tensor);
}

TEST_P(VerifyCommand, ReadsTheLayersOfAModelWithExternalWeights) {
  const Tensor shift = wavy_tensor({1024}, 0);
  write("in/shift.bin", {reinterpret_cast<const char*>(shift.bytes().data()), shift.bytes().size()});
  OnnxWriter writer;
  writer.input("x", {1024}).external_constant("shift", type_of(shift), "shift.bin");
  write("in/m.onnx",
        writer.node("Add", {"x", "shift"}, {"sum"}).node("Exp", {"sum"}, {"y"}).output("y").bytes());
  EXPECT_TRUE(verify({"in/m.onnx", "--layers"}).printed("2 tensors compared\n  all agree"));
}

TEST_P(VerifyCommand, HonoursTolerances) {
  write("m.onnx", small_model());
  write("other.onnx", small_model({1, 3, 8, 8}, 3));
  ASSERT_TRUE(
      boxkiln({"build", "other.onnx", "-o", "other.engine", "--device", GetParam()}).printed("built"));
  EXPECT_TRUE(verify({"m.onnx", "--engine", "other.engine"}).printed("FAILED", 1));
  EXPECT_TRUE(verify({"m.onnx", "--engine", "other.engine", "--atol", "2"}).printed("PASSED"));
}

TEST_P(VerifyCommand, AllowsForAReferenceThatComputesInFp16) {
  OnnxWriter writer;
  writer.input("x", {1024}).node("Cast", {"x"}, {"half"}, {{"to", 10}});
  writer.node("Cast", {"half"}, {"wide"}, {{"to", 1}}).constant("power", make_tensor<float>({}, {12}));
  write("m.onnx", writer.node("Pow", {"wide", "power"}, {"y"}).output("y").bytes());
  EXPECT_TRUE(verify({"m.onnx"}).printed("PASSED"));
}

TEST_P(VerifyCommand, DoesNotPassOnNothing) {
  OnnxWriter writer;
  writer.input("x", {1, 3, 8, 8})
      .constant("limit", make_tensor<float>({}, {1000}))
      .node("Greater", {"x", "limit"}, {"high"});
  write("m.onnx", writer.node("NonZero", {"high"}, {"places"}).output("places", DataType::int64).bytes());
  EXPECT_TRUE(verify({"m.onnx"}).printed("FAILED: only empty results could be compared", 1));
}

TEST_P(VerifyCommand, FindsAnEnginesModelOrSaysHowToGiveIt) {
  write("m.onnx", small_model());
  ASSERT_TRUE(boxkiln({"build", "m.onnx", "-o", "out/m.engine", "--device", GetParam()}).printed("built"));
  EXPECT_TRUE(verify({"out/m.engine"}).printed("PASSED"));
  std::filesystem::rename(scratch / "m.onnx", scratch / "out/m.onnx");
  EXPECT_TRUE(verify({"out/m.engine"}).printed("PASSED"));
  write("out/m.onnx", small_model({1, 3, 8, 8}, 3));
  EXPECT_TRUE(verify({"out/m.engine"}).refused("--engine out/m.engine"));
  write("relu.onnx", OnnxWriter().input("x", {2}).node("Relu", {"x"}, {"y"}).output("y").bytes());
  EXPECT_TRUE(verify({"relu.onnx", "--engine", "out/m.engine"}).refused("it is not an engine for relu.onnx"));
}

TEST_P(VerifyCommand, NamesAReferenceThatCannotBeLoaded) {
  const ScopedVariable library("BOXKILN_ONNXRUNTIME", scratch / "missing.so");
  EXPECT_TRUE(verify({write("m.onnx", small_model())}).refused("missing.so", 3));
}

INSTANTIATE_TEST_SUITE_P(Cli, VerifyCommand, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

struct CorpusModel {
  const char* file;
  const char* recipe;
};

constexpr std::array<CorpusModel, 8> kCorpus{{{"yolox_nano", "yolox"},
                                              {"nanodet_m_320", "nanodet"},
                                              {"fastestdet", "fastestdet"},
                                              {"picodet_xs_320_nms", "picodet"},
                                              {"deimv2_atto", "rtdetr"},
                                              {"ultraface_rfb_320", "ultraface"},
                                              {"yunet_n_dynamic", "yunet"},
                                              {"blazeface_front_128", "blazeface"}}};

using CorpusCase = std::tuple<CorpusModel, std::string>;

class VerifyCorpus : public ProgramFixture, public ::testing::WithParamInterface<CorpusCase> {};

TEST_P(VerifyCorpus, PassesWithAndWithoutPictures) {
  const auto& [model, device] = GetParam();
  REQUIRE_CORPUS();
  REQUIRE_DEVICE(device);
  Words words{"verify", corpus_path(text("models/{}.onnx", model.file)), "--device", device};
  EXPECT_TRUE(boxkiln(words).printed("PASSED: the tensors agree; detections were not checked"));
  words.insert(words.end(), {"--recipe", model.recipe, "-o", "both.png", "--image",
                             corpus_path("images/astronaut.png"), corpus_path("images/crowd.jpg")});
  EXPECT_TRUE(boxkiln(words).printed("PASSED: the tensors agree, and so do"));
  EXPECT_GE(read_image(scratch / "both.png").width(), 2 * 640);
}

std::string case_name(const ::testing::TestParamInfo<CorpusCase>& info) {
  return text("{}_{}", std::get<0>(info.param).recipe, std::get<1>(info.param));
}

INSTANTIATE_TEST_SUITE_P(Cli, VerifyCorpus,
                         ::testing::Combine(::testing::ValuesIn(kCorpus), ::testing::Values("cpu", "cuda")),
                         case_name);

}  // namespace
}  // namespace boxkiln::testing
