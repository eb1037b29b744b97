#include <nlohmann/json.hpp>

#include "base/convert.h"
#include "base/files.h"
#include "boxkiln/build.h"
#include "check/samples.h"
#include "cli/program.h"
#include "engine/engine_file.h"
#include "support/onnx_writer.h"

namespace boxkiln::testing {
namespace {

constexpr std::int64_t kChannels = 16;

Tensor scaled(const Shape& shape, int seed, float factor) {
  Tensor tensor = wavy_tensor(shape, seed).clone();
  for (float& value : tensor.values<float>()) value *= factor;
  return tensor;
}

/// Layer "bury" adds `loudness` times the first channel to each, and "dig" takes that away again.
std::string detector_model(float loudness) {
  Tensor bury(DataType::float32, {2 * kChannels, kChannels, 1, 1});
  Tensor dig(DataType::float32, {kChannels, 2 * kChannels, 1, 1});
  for (std::int64_t channel = 0; channel < kChannels; ++channel) {
    bury.values<float>()[channel * kChannels] = loudness;
    bury.values<float>()[(kChannels + channel) * kChannels] = 2 * loudness;
    bury.values<float>()[channel * kChannels + channel] += 1;
    dig.values<float>()[channel * 2 * kChannels + channel] = 1;
    dig.values<float>()[channel * 2 * kChannels + kChannels + channel] = -0.5F;
  }
  const std::vector<OnnxAttribute> same{{"pads", Shape{1, 1, 1, 1}}};
  return OnnxWriter()
      .input("x", {1, 3, 8, 8})
      .constant("w0", scaled({kChannels, 3, 1, 1}, 1, 1))
      .constant("w1", scaled({kChannels, kChannels, 3, 3}, 2, 0.15F))
      .constant("w2", scaled({kChannels, kChannels, 3, 3}, 3, 0.15F))
      .constant("w3", bury)
      .constant("w4", dig)
      .constant("w5", scaled({6, kChannels, 1, 1}, 4, 0.5F))
      .constant("b5", make_tensor<float>({6}, {0, 0, 0, -2, -2, 1}))
      .constant("w6", make_tensor<float>({6, 1, 1}, {1, 1, 1, 8, 8, 1}))
      .constant("b6", make_tensor<float>({6, 1, 1}, {0, 0, 0, -3, -3, 0}))
      .node("Conv", {"x", "w0"}, {"stem"})
      .node("Relu", {"stem"}, {"a"})
      .node("Conv", {"a", "w1"}, {"first"}, same)
      .node("Relu", {"first"}, {"b"})
      .node("Conv", {"b", "w2"}, {"second"}, same)
      .node("Add", {"second", "a"}, {"c"})
      .node("Conv", {"c", "w3"}, {"bury"})
      .node("Conv", {"bury", "w4"}, {"dig"})
      .node("Conv", {"dig", "w5", "b5"}, {"head"})
      .node("Sigmoid", {"head"}, {"squashed"})
      .node("Mul", {"squashed", "w6"}, {"stretched"})
      .node("Add", {"stretched", "b6"}, {"y"})
      .output("y")
      .bytes();
}

class Int8 : public ProgramFixture {
 protected:
  Int8() {
    write("model.onnx", detector_model(0));
    write("recipe.json",
          R"({"version": 1, "preset": "fastestdet", "select": {"score": 0.3}, "labels": ["thing"]})");
    paint("pictures", 8);
  }

  void paint(const std::string& folder, int count) const {
    for (int index = 0; index < count; ++index)
      write_image(scratch / text("{}/{}.png", folder, index), sample_picture(20 + 3 * index, 50 - 2 * index));
  }

  Outcome build(const Words& options) const {
    Words words{"build",    "model.onnx",  "-o",          "model.engine",
                "--recipe", "recipe.json", "--precision", "int8"};
    words.insert(words.end(), options.begin(), options.end());
    return boxkiln(words);
  }

  nlohmann::json inspect(const std::string& engine = "model.engine") const {
    return nlohmann::json::parse(boxkiln({"inspect", engine, "--json"}).out);
  }

  ScaleTable scales(const std::string& engine = "model.engine") const {
    return read_engine(scratch / engine).settings.scales;
  }

  std::string quantized_layers() const {
    std::vector<std::string> names;
    for (const auto& [name, layer] : scales().layers) names.push_back(name);
    return join(names);
  }
};

TEST_F(Int8, CalibratesReportsAndSkipsWhatItCannotRead) {
  write("pictures/broken.jpg", "not a picture");
  const Outcome outcome = build({"--calibrate", "pictures"});
  EXPECT_TRUE(outcome.printed("layers returned to float: none"));
  EXPECT_NE(outcome.err.find("skipped pictures/broken.jpg"), std::string::npos) << outcome.err;
  EXPECT_EQ(quantized_layers(), "bury, dig, first, second");
  const nlohmann::json report = inspect();
  EXPECT_GT(report["int8_share"], 0.9);
  EXPECT_GT(report["gate"]["agreement"], 0.95);
  EXPECT_LT(report["gate"]["agreement"], 1);
  EXPECT_EQ(report["gate"]["pictures"], 2);
  EXPECT_TRUE(build({"--calibrate", "pictures"}).printed("up to date"));
}

TEST_F(Int8, SaysWhenFewPicturesWereHeldBack) {
  const std::string notice = "fewer than 8 held-back pictures";
  for (const int count : {24, 32}) {
    for (int index = 0; index < count; ++index)
      write_image(scratch / text("more/{}.png", index), sample_picture(20 + index, 60 - index));
    const Outcome outcome = build({"--calibrate", "more", "--score", "0.05"});
    EXPECT_EQ(outcome.err.find(notice) != std::string::npos, count < 32) << outcome.err;
  }
}

TEST_F(Int8, ScalesOutlastRebuildingForAnotherBatch) {
  ASSERT_TRUE(build({"--calibrate", "pictures"}).printed("built"));
  ASSERT_TRUE(boxkiln({"build", "model.engine", "-o", "batched.engine", "--batch", "3"})
                  .printed("agreement with fp32: 0."));
  EXPECT_EQ(scales("batched.engine"), scales());
  EXPECT_NEAR(inspect("batched.engine")["int8_share"], inspect()["int8_share"], 1e-6);
  ASSERT_TRUE(boxkiln({"build", "model.engine", "-o", "pinned.engine", "--keep-fp32", "first"})
                  .printed("not measured"));
  EXPECT_LT(inspect("pinned.engine")["int8_share"], 0.6);
  ASSERT_TRUE(
      boxkiln({"build", "model.engine", "-o", "float.engine", "--precision", "fp32"}).printed("built"));
  EXPECT_EQ(inspect("float.engine")["int8_share"], 0);
  EXPECT_TRUE(inspect("float.engine")["gate"].is_null());
}

TEST_F(Int8, TheGateReturnsTheHarmfulLayersToFloat) {
  write("model.onnx", detector_model(100));
  ASSERT_TRUE(build({"--calibrate", "pictures", "--max-drop", "1"}).printed("returned to float: none"));
  EXPECT_LT(inspect()["gate"]["agreement"], 0.9);
  ASSERT_TRUE(build({"--calibrate", "pictures", "--max-drop", "0.03"}).printed("layers returned to float ("));
  EXPECT_EQ(quantized_layers(), "first, second");
  EXPECT_GE(inspect()["gate"]["agreement"], 0.97);
}

TEST_F(Int8, AGateThatCannotBeMetKeepsTheOldEngine) {
  ASSERT_TRUE(build({"--calibrate", "pictures"}).printed("built"));
  const std::string before = read_file(scratch / "model.engine");
  EXPECT_TRUE(
      build({"--calibrate", "pictures", "--max-drop", "0"}).refused("int8 cannot meet --max-drop 0", 1));
  EXPECT_EQ(read_file(scratch / "model.engine"), before);
}

TEST_F(Int8, SaysWhatIsWrongWithThePicturesOrOptions) {
  paint("few", 7);
  write("few/broken.png", "");
  write("none/notes.txt", "");
  EXPECT_TRUE(build({}).refused("int8 needs scales"));
  EXPECT_TRUE(build({"--calibrate", "none"}).refused("none: there are no pictures"));
  EXPECT_TRUE(build({"--calibrate", "few"}).refused("needs at least 8 that can be read, but there are 7"));
  EXPECT_TRUE(
      build({"--calibrate", "pictures", "--score", "0.999"}).refused("finds nothing in its 8 pictures"));
  EXPECT_TRUE(build({"--calibrate", "pictures", "--max-drop", "2"}).refused("from 0 to 1"));
  EXPECT_TRUE(
      build({"--calibrate", "pictures", "--keep-fp32", "*"}).refused("no layer that can run in int8"));
  EXPECT_TRUE(boxkiln({"inspect", "model.onnx", "--max-drop", "0.1"}).refused("give --precision int8"));
  EXPECT_TRUE(
      build({"--calibrate", "pictures", "--score", "0.999", "--max-drop", "1"}).printed("not measured"));
}

TEST_F(Int8, TakesOnlyTheScalesThatACacheHas) {
  write("model.cache", "TRT-8601-EntropyCalibration2\nx: 3c000000\na: 3d000000\nb: 3d800000\n");
  const Outcome outcome = build({"--calibration-cache", "model.cache"});
  EXPECT_TRUE(outcome.printed("not measured"));
  EXPECT_NE(outcome.err.find("no scale for 3 of 6 layers, which stay float: bury"), std::string::npos)
      << outcome.err;
  const TensorScales a{.steps = {1.0F / 32}};
  const TensorScales b{.steps = {1.0F / 16}};
  EXPECT_EQ(scales(), (ScaleTable{{{"first", {a}}, {"second", {b, {}, a}}}}));
  EXPECT_TRUE(build({"--calibration-cache", "model.cache", "--max-drop", "0.1"}).refused("give --calibrate"));
  EXPECT_TRUE(build({"--calibration-cache", "model.cache", "--calibrate", "pictures", "--max-drop", "0.5"})
                  .printed("agreement with fp32: 0."));
  EXPECT_EQ(scales().layers.at("first").data, a);

  write("other.cache", "TRT-8601-EntropyCalibration2\nx: 3c000000\nconv1: 3d000000\nconv2: 3d800000\n");
  EXPECT_TRUE(build({"--calibration-cache", "other.cache"}).refused("cache of another model"));
}

}  // namespace
}  // namespace boxkiln::testing
