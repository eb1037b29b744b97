#include <algorithm>

#include "base/shape.h"
#include "boxkiln/boxkiln.h"
#include "engine/engine_state.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/onnx_writer.h"
#include "support/small_model.h"
#include "support/tensors.h"

namespace boxkiln::testing {
namespace {

constexpr float kTolerance = 1e-4F;

void fill(Tensor target, const Tensor& source) {
  ASSERT_EQ(type_of(target), type_of(source));
  std::ranges::copy(source.bytes(), target.bytes().begin());
}

class Runtime : public EngineFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  Engine open(const std::string& model, const BuildOptions& build = {}) {
    return open_model(write("model.onnx", model), build, on(GetParam()));
  }
  Engine open_small() { return open(small_model({-1, 3, 8, 8}), {.batch = 6}); }

  static void fill_small(Buffers& buffers, int seed) {
    fill(buffers.input(0), wavy_tensor(buffers.input(0).shape(), seed));
  }
  static ::testing::AssertionResult holds_small(const Buffers& buffers) {
    return all_near(std::vector{buffers.output(0), buffers.output(1)}, small_model_outputs(buffers.input(0)),
                    kTolerance);
  }
};

TEST_P(Runtime, AllocatesMatchingBuffersInOneCall) {
  const Engine engine = open_small();
  Buffers buffers(engine);
  EXPECT_EQ(buffers.input(0).shape(), (Shape{6, 3, 8, 8}));
  EXPECT_EQ(buffers.output(1).shape(), (Shape{6, 8, 1, 1}));
  EXPECT_EQ(buffers.device_outputs().at(1).shape, (Shape{6, 8, 1, 1}));
  EXPECT_ERROR(buffers.output(2), "there is no buffer 2");
  fill_small(buffers, 1);
  Context(engine).run(buffers);
  EXPECT_TRUE(holds_small(buffers));
}

TEST_P(Runtime, TakesAnotherBatchForEachCallInTheSameMemory) {
  const Engine engine = open_small();
  Buffers buffers(engine);
  Context context(engine);
  const void* memory = buffers.device_inputs()[0].data;
  for (const int batch : {2, 6, 1, 3, 4, 5, 2}) {
    buffers.set_batch(batch);
    fill_small(buffers, batch);
    context.run(buffers);
    EXPECT_EQ(buffers.output(1).shape()[0], batch);
    EXPECT_TRUE(holds_small(buffers)) << batch;
  }
  EXPECT_EQ(buffers.device_inputs()[0].data, memory);
  for (const int batch : {7, 0, -1}) EXPECT_ERROR(buffers.set_batch(batch), "takes shape 1x3x8x8 to 6x3x8x8");
  EXPECT_EQ(buffers.input(0).shape()[0], 2);
}

TEST_P(Runtime, GrowsWithTheShapes) {
  const Engine engine = open(small_model({1, 3, -1, -1}));
  EXPECT_ERROR(Buffers(engine), "its buffers need shapes");
  Buffers buffers(engine, std::vector<Shape>{{1, 3, 4, 4}});
  EXPECT_ERROR(buffers.set_batch(2), "its batch is fixed at 1");
  buffers.set_shapes(std::vector<Shape>{{1, 3, 20, 9}});
  fill_small(buffers, 0);
  Context(engine).run(buffers);
  EXPECT_TRUE(holds_small(buffers));
}

TEST_P(Runtime, KeepsManyCallsInFlightApart) {
  const Engine engine = open_small();
  Context context(engine);
  std::vector<Buffers> calls;
  for (const int batch : {1, 1, 2, 3, 4, 5, 6, 1}) {
    calls.emplace_back(engine).set_batch(batch);
    fill_small(calls.back(), std::ssize(calls));
  }
  for (Buffers& buffers : calls) context.enqueue(buffers, nullptr);
  context.wait();
  for (const Buffers& buffers : calls) EXPECT_TRUE(holds_small(buffers));
}

TEST_P(Runtime, RefusesTensorsThatDoNotFit) {
  const Engine engine = open_small();
  Buffers buffers(engine);
  Context context(engine);
  std::vector<DeviceTensor> inputs = buffers.device_inputs();
  std::vector<DeviceTensor> outputs = buffers.device_outputs();
  const auto enqueue = [&] { return context.enqueue(inputs, outputs, nullptr); };
  outputs[1].shape = {47};
  EXPECT_ERROR(enqueue(), "output 'mean' is float32 6x8x1x1, which does not fit in float32 47");
  inputs[0].shape[0] = 5;
  EXPECT_EQ(enqueue(), (std::vector<Shape>{{5, 8, 8, 8}, {5, 8, 1, 1}}));
  outputs[1].type = DataType::int32;
  EXPECT_ERROR(enqueue(), "does not fit in int32 47");
  inputs[0].type = DataType::int8;
  EXPECT_ERROR(enqueue(), "input 'x' takes float32");
  inputs[0].data = nullptr;
  EXPECT_ERROR(enqueue(), "input 0: its pointer is null");
  const std::vector no_memory{Tensor::borrow(DataType::float32, inputs[0].shape, nullptr)};
  EXPECT_ERROR(context.run(no_memory), "input 'x': its pointer is null");
  outputs.pop_back();
  EXPECT_ERROR(enqueue(), "it gives 2 outputs");
  EXPECT_ERROR(Context(open_small()).run(buffers), "the buffers are for another engine");
}

TEST_P(Runtime, SizesAnOutputThatDependsOnTheData) {
  const Engine engine = open(OnnxWriter()
                                 .input("x", {4})
                                 .node("Relu", {"x"}, {"positive"})
                                 .node("NonZero", {"positive"}, {"found"})
                                 .output("found", DataType::int64)
                                 .bytes());
  Buffers buffers(engine);
  Context context(engine);
  EXPECT_EQ(buffers.output(0).size(), 0);
  fill(buffers.input(0), floats({4}, {-1, 2, 0, 3}));
  context.run(buffers);
  EXPECT_TRUE(holds(buffers.output(0), {1, 2}, {1, 3}));
  fill(buffers.input(0), floats({4}, {1, 2, 5, -3}));
  context.run(buffers);
  EXPECT_TRUE(holds(buffers.output(0), {1, 3}, {0, 1, 2}));
}

TEST_P(Runtime, ReportsAFaultOnceAndGoesOn) {
  const Engine engine = open(OnnxWriter()
                                 .input("at", {1}, DataType::int64)
                                 .constant("table", floats({3}, {5, 6, 7}))
                                 .node("Gather", {"table", "at"}, {"y"})
                                 .output("y")
                                 .bytes());
  Buffers buffers(engine);
  Context context(engine);
  const auto look_up = [&](std::int64_t at) {
    buffers.input(0).values<std::int64_t>()[0] = at;
    context.enqueue(buffers, nullptr);
    context.wait();
  };
  EXPECT_ERROR(look_up(3), "node 'y'");
  context.wait();
  look_up(2);
  EXPECT_TRUE(holds(buffers.output(0), {1}, {7}));
}

TEST_P(Runtime, KeepsScratchMemoryWithinTheWorkspace) {
  const std::string model = OnnxWriter()
                                .input("x", {1, 64, 40, 40})
                                .constant("w", wavy_tensor({64, 64, 3, 3}, 1))
                                .node("Conv", {"x", "w"}, {"y"}, {{"pads", Shape{1, 1, 1, 1}}})
                                .node("ConvTranspose", {"x", "w"}, {"z"}, {{"strides", Shape{2, 2}}})
                                .output("y")
                                .output("z")
                                .bytes();
  const std::vector inputs{wavy_tensor({1, 64, 40, 40}, 0)};
  const std::vector<Tensor> expected = Context(open(model)).run(inputs);
  constexpr std::size_t kWorkspace = 32 << 10;
  const Engine engine = open(model, {.workspace_bytes = kWorkspace});
  EXPECT_LE(engine.state().network(shapes_of(inputs))->scratch_bytes(), kWorkspace);
  EXPECT_TRUE(all_near(Context(engine).run(inputs), expected, 1e-2F));
}

INSTANTIATE_TEST_SUITE_P(, Runtime, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace boxkiln::testing
