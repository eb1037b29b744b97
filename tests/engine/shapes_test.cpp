#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/convert.h"
#include "boxkiln/boxkiln.h"
#include "engine/engine_state.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/onnx_writer.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * ::sysconf(_SC_PAGESIZE);
}

class Shapes : public EngineFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  Engine open(const std::string& model, const BuildOptions& build = {}) {
    return open_model(write("model.onnx", model), build, on(GetParam()));
  }

  static BuildOptions range() {
    return {.shapes = {{"", {2, 3, 24, 24}}},
            .min_shapes = {{"", {1, 3, 8, 8}}},
            .max_shapes = {{"", {4, 3, 48, 48}}}};
  }
};

TEST_P(Shapes, ASavedEngineTakesEveryShapeInItsRangeAndNamesTheRange) {
  build_engine(write("model.onnx", small_model({-1, 3, -1, -1})), scratch / "m.engine", range(),
               on(GetParam()));
  std::filesystem::remove(scratch / "model.onnx");
  const Engine engine = Engine::load(scratch / "m.engine", on(GetParam()));
  Context context(engine);
  for (const Shape& shape : {Shape{2, 3, 24, 24}, {1, 3, 8, 8}, {4, 3, 48, 48}, {3, 3, 9, 47}}) {
    const std::vector inputs{wavy_tensor(shape, 0)};
    EXPECT_TRUE(all_near(context.run(inputs), small_model_outputs(inputs[0]), 1e-4F)) << to_string(shape);
  }
  for (const Shape& shape : {Shape{5, 3, 24, 24}, {1, 3, 7, 8}, {1, 3, 8, 49}}) {
    EXPECT_ERROR(context.run(std::vector{wavy_tensor(shape, 0)}),
                 "takes shape 1x3x8x8 to 4x3x48x48, but got " + to_string(shape));
  }
}

TEST_P(Shapes, MemoryStaysBoundedOverManySizes) {
  // A GPU compiles kernels for each size, which for a thousand would take minutes.
  const int sizes = GetParam() == "cpu" ? 1000 : 40;
  // The second layer is of a kind that a library takes, with a cache of its own.
  const std::string model = OnnxWriter()
                                .input("x", {-1, 3, -1, -1})
                                .constant("first", wavy_tensor({64, 3, 3, 3}, 1))
                                .constant("second", wavy_tensor({64, 16, 2, 2}, 2))
                                .node("Conv", {"x", "first"}, {"map"}, {{"strides", Shape{2, 2}}})
                                .node("ConvTranspose", {"map", "second"}, {"y"}, {{"strides", Shape{2, 2}}})
                                .output("y")
                                .bytes();
  const Engine engine = open(model, range());
  const Backend& backend = engine.state().backend();
  Context context(engine);
  const auto run = [&](const Shape& shape) {
    EXPECT_EQ(context.run(std::vector{wavy_tensor(shape, 0)})[0].shape()[0], shape[0]);
  };
  for (int width = 48; width > 36; --width) run({4, 3, 48, width});
  const std::size_t on_device = backend.allocated_bytes();
  const std::size_t on_host = resident_bytes();
  for (int index = 0; index < sizes; ++index) run({1 + index % 4, 3, 8 + index % 37, 8 + index / 37});
  EXPECT_LE(backend.allocated_bytes(), on_device);
  EXPECT_LE(resident_bytes(), on_host + (32 << 20));
}

TEST_P(Shapes, SuppressionAndRankingKeepAsManyAsTheModelAsks) {
  constexpr std::int64_t kBoxes = 12000;
  const Engine engine = open(OnnxWriter()
                                 .input("boxes", {1, -1, 4})
                                 .input("scores", {1, 1, -1})
                                 .constant("all", integer_list({INT64_MAX}))
                                 .constant("iou", make_tensor<float>({1}, {0.5F}))
                                 .node("NonMaxSuppression", {"boxes", "scores", "all", "iou"}, {"kept"})
                                 .node("Shape", {"scores"}, {"count"}, {{"start", 2}})
                                 .node("TopK", {"scores", "count"}, {"best", "order"})
                                 .output("kept", DataType::int64)
                                 .output("order", DataType::int64)
                                 .bytes());
  std::vector<float> boxes;
  std::vector<float> scores;
  for (int index = 0; index < kBoxes; ++index) {
    const auto left = static_cast<float>(2 * index);
    boxes.insert(boxes.end(), {left, 0, left + 1, 1});
    scores.push_back(left);
  }
  const std::vector<Tensor> outputs = Context(engine).run(
      std::vector{make_tensor({1, kBoxes, 4}, boxes), make_tensor({1, 1, kBoxes}, scores)});
  Shape kept;
  Shape order;
  for (std::int64_t index = kBoxes - 1; index >= 0; --index) {
    kept.insert(kept.end(), {0, 0, index});
    order.push_back(index);
  }
  EXPECT_TRUE(to_integers(outputs[0]) == kept);
  EXPECT_TRUE(to_integers(outputs[1]) == order);
}

INSTANTIATE_TEST_SUITE_P(Engine, Shapes, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace boxkiln::testing
