#include "passes/rebatch.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "boxkiln/build.h"
#include "build/source.h"
#include "check/batch_check.h"
#include "engine/engine_state.h"
#include "graph/interpreter.h"
#include "graph/operands.h"
#include "graph/ops/gather.h"
#include "graph/ops/join_images.h"
#include "graph/ops/selection.h"
#include "passes/passes.h"
#include "support/devices.h"
#include "support/errors.h"
#include "support/op_cases/table.h"
#include "support/small_model.h"
#include "support/tensors.h"

namespace boxkiln::testing {
namespace {

using Kinds = std::map<std::string_view, int>;
constexpr std::size_t kFirstInput[] = {0};

Kinds kinds_in(const Graph& graph) {
  Kinds kinds;
  for (const Node& node : graph.nodes) ++kinds[node.op->kind()];
  return kinds;
}

/// Checks a graph of one input at a batch of 3 against single runs, and returns it after all the passes.
Graph checked_rebatch(const Sketch& sketch) {
  std::vector<Tensor> images;
  std::vector<Tensor> results;
  for (int image = 0; image < 3; ++image) {
    images.push_back(wavy_tensor(sketch.inputs[0].shape(), image + 1));
    results.push_back(interpret(sketch.graph, std::span(images).last(1))[0]);
  }
  const std::vector<Tensor> inputs = JoinImages().evaluate(images);
  Graph graph = optimize(rebatch(sketch.graph, 3, kFirstInput), shapes_of(inputs));
  EXPECT_TRUE(all_near(interpret(graph, inputs), JoinImages().evaluate(results), 1e-3F));
  return graph;
}

TEST(Rebatch, FollowsTheBatchThroughAShuffleThatFoldsItIntoTheChannels) {
  Sketch s;
  const ValueId pairs = s.reshape(s.conv(s.input({1, 3, 4, 4}), 8), {4, 2, 16});
  const ValueId halves = s.reshape(s.transpose(pairs, {1, 0, 2}), {2, -1, 4, 4, 4});
  const auto half = [&](std::int64_t index) {
    return s.add(Gather(), {halves, s.constant(make_tensor<std::int64_t>({}, {index}))});
  };
  s.output(s.reshape(s.concat({half(0), silu(s, s.conv(half(1), 4))}, 1), {1, 8, -1}));
  EXPECT_EQ(kinds_in(checked_rebatch(s)), kinds_in(s.optimized()));
}

TEST(Rebatch, RepeatsOnlyWhatHasNoRule) {
  Sketch s;
  ScatterND adding;
  adding.mode = ScatterMode::add;
  s.output(s.conv(s.add(adding, {s.conv(s.input({1, 3, 4, 4}), 4), s.list({0, 1}), s.weights({4, 4})}), 2));
  Kinds kinds = kinds_in(checked_rebatch(s));
  EXPECT_EQ(kinds["ScatterND"], 3);
  EXPECT_EQ(kinds["Conv"], 2);
}

/// A shape of one to four axes with this many elements.
Shape random_shape(std::int64_t size, std::mt19937& random) {
  Shape shape(1 + random() % 4, 1);
  for (std::int64_t factor = 2; size > 1; ++factor) {
    for (; size % factor == 0; size /= factor) shape[random() % shape.size()] *= factor;
  }
  return shape;
}

ValueId random_step(Sketch& s, ValueId x, std::mt19937& random) {
  const Shape shape = s.graph.shape(x);
  if (shape.empty()) return s.reshape(x, {1});
  const int axis = random() % shape.size();
  Shape order = first_integers(std::ssize(shape));
  std::ranges::shuffle(order, random);
  switch (random() % 10) {
    case 0:
      return softmax(s, x, axis);
    case 1:
      return reduce(s, x, Reduce::Mode::sum, {axis}, random() % 2 == 0);
    case 2:
      return s.concat({s.slice(x, axis, 0, INT64_MAX, 2), s.weights(shape), x}, axis);
    case 3:
      return sum(s, x, reduce(s, x, Reduce::Mode::max, {axis}));
    case 4:
      return product(s, x, s.weights(Shape(shape.begin() + axis, shape.end())));
    case 5:
      return s.add(along<Gather>(axis),
                   {x, s.constant(whole_numbers(DataType::int64, {3}, 0, shape[axis] - 1))});
    case 6:
    case 7:
      return s.transpose(x, order);
    default:
      return s.reshape(x, random_shape(element_count(shape), random));
  }
}

TEST(Rebatch, HoldsWhereverChainsOfOperatorsLeaveTheBatch) {
  for (int seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Sketch s;
    ValueId x = s.input({1, 4, 3, 6});
    for (int step = 0; step < 8; ++step) x = random_step(s, x, random);
    s.output(x);
    checked_rebatch(s);
  }
}

TEST(Rebatch, PadsResultsOfDifferentSizesToEqualShares) {
  const Tensor joined =
      JoinImages().evaluate(std::array{counting({1, 2}), counting({2, 1}), counting({0, 2})})[0];
  EXPECT_TRUE(holds(joined, {6, 2}, {1, 2, 0, 0, 1, 0, 2, 0, 0, 0, 0, 0}));
  EXPECT_TRUE(holds(share_of_image(joined, 1, 3), {2, 2}, {1, 0, 2, 0}));
}

class RebatchedEngine : public EngineFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }
};

TEST_P(RebatchedEngine, KeepsTheGraphAsImportedAndRunsAnyBatchUpToItsOwn) {
  build_engine(write("m.onnx", small_model()), scratch / "m.engine", {.batch = 3}, on(GetParam()));
  const Engine engine = Engine::load(scratch / "m.engine", on(GetParam()));
  EXPECT_EQ(engine.state().graph().inputs[0].declared, (Shape{1, 3, 8, 8}));
  EXPECT_EQ(engine.outputs()[0].shape[0], 3);
  Context context(engine);
  for (const int batch : {3, 1, 2}) {
    const std::vector<Tensor> inputs{wavy_tensor({batch, 3, 8, 8}, batch)};
    const auto alone = [](Tensors image) { return small_model_outputs(image[0]); };
    EXPECT_TRUE(all_near(context.run(inputs), run_each_image(engine, inputs, alone), 1e-5F));
  }
  EXPECT_ERROR(context.run(std::array{wavy_tensor({4, 3, 8, 8}, 1)}), "takes shape 1x3x8x8 to 3x3x8x8");
}

TEST_P(RebatchedEngine, GivesEachImageAShareOfAnOutputWhoseSizeDependsOnData) {
  Sketch s;
  const ValueId row = s.input({1, 3});
  const ValueId found = s.add(NonZero(), {sum(s, row, s.input({1, 1}))});
  s.output(s.transpose(found, {1, 0}));
  Context context(make_engine(s.graph, {.batch = 2}, on(GetParam())));
  const Tensor values = floats({2, 3}, {0, 0, 5, 1, 7, 7});
  EXPECT_TRUE(
      holds(context.run(std::array{values, floats({2, 1}, {0, -1})})[0], {4, 2}, {0, 2, 0, 0, 0, 1, 0, 2}));
  EXPECT_ERROR(context.run(std::array{values, floats({1, 1}, {0})}), "brings a batch of 2");
}

INSTANTIATE_TEST_SUITE_P(Devices, RebatchedEngine, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace boxkiln::testing
