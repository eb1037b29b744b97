#include <gtest/gtest.h>

#include <algorithm>

#include "backend/cuda/plan/plan.h"
#include "backend/memory_store.h"
#include "backend/modules.h"
#include "graph/interpreter.h"
#include "graph/node_writer.h"
#include "graph/ops/detection.h"
#include "graph/ops/selection.h"
#include "support/devices.h"
#include "support/op_cases/table.h"

namespace boxkiln::cuda {
namespace {

using Suppression = SelectBoxes::Suppression;
using testing::whole_numbers;

constexpr std::int64_t kImages = 2;

/// Whole numbers, so that scores tie, overlaps land on the threshold, and sums are exact.
Tensor scattered_boxes(std::int64_t count) {
  Tensor boxes =
      whole_numbers(DataType::float32, {kImages, count, 4}, 0, 10 + std::min<std::int64_t>(count / 40, 125));
  const std::vector<float> sides = to_floats(whole_numbers(DataType::float32, boxes.shape(), -2, 30, 1));
  const std::span<float> values = boxes.values<float>();
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (at % 4 >= 2) values[at] = values[at - 2] + sides[at];
  }
  return boxes;
}

std::vector<float> rows_of(const std::vector<Tensor>& outputs, std::int64_t image) {
  const auto rows = outputs[0].values<float>().subspan(image * outputs[0].size() / kImages,
                                                       to_integers(outputs[1])[image] * 6);
  return {rows.begin(), rows.end()};
}

class CudaSelectBoxes : public ::testing::TestWithParam<std::tuple<Suppression, std::int64_t>> {};

TEST_P(CudaSelectBoxes, KeepsTheReferenceRows) {
  REQUIRE_DEVICE("cuda");
  const auto [suppression, count] = GetParam();
  testing::Sketch sketch;
  auto op = std::make_shared<SelectBoxes>();
  op->suppression = suppression;
  const std::vector operands{sketch.input(scattered_boxes(count)),
                             sketch.input(whole_numbers(DataType::float32, {kImages, count}, 0, 100, 2)),
                             sketch.input(whole_numbers(DataType::float32, {kImages, count}, 0, 2, 3)),
                             sketch.input({3})};
  for (const ValueId result : sketch.graph.add_node("select", op, operands, 2)) sketch.output(result);
  MemoryStore store;
  const auto runner = open_backend("cuda")->compile(sketch.optimized(), {}, store)->make_runner();

  const std::vector<std::vector<float>> settings{{0, 0.25F, 0}, {95, 0.5F, 1}, {100, 0.5F, 0},
                                                 {40, 0, 1},    {70, 1, 0},    {0, 0.1F, 1}};
  for (const std::vector<float>& setting : settings) {
    sketch.inputs[3] = make_tensor({3}, setting);
    const std::vector<Tensor> expected = interpret(sketch.graph, sketch.inputs);
    const std::vector<Tensor> actual = runner->run(sketch.inputs);
    ASSERT_EQ(to_integers(actual[1]), to_integers(expected[1])) << join(setting);
    for (std::int64_t image = 0; image < kImages; ++image)
      EXPECT_TRUE(rows_of(actual, image) == rows_of(expected, image)) << join(setting);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, CudaSelectBoxes,
                         ::testing::Combine(::testing::Values(Suppression::none, Suppression::greedy,
                                                              Suppression::weighted),
                                            ::testing::Values(1, 97, 1024, 5001, 50001)));

TEST(CudaSelection, RanksRowsThatAreTooLongForTheChip) {
  REQUIRE_DEVICE("cuda");
  constexpr std::int64_t kLength = 60'000;
  testing::Sketch sketch;
  // Many rows get smaller blocks, with smaller pools.
  for (const auto& [rows, k] : {std::pair<std::int64_t, std::int64_t>{2, kLength}, {140, 20'000}}) {
    const ValueId scores = sketch.input(whole_numbers(DataType::float32, {rows, kLength}, -500, 500));
    sketch.output(NodeWriter(sketch.graph).top_k(scores, k).second);
  }
  BoundedNms op;
  op.limit = kLength;
  op.iou_threshold = 0.1F;
  op.score_threshold = 30;
  sketch.output(
      sketch.add(op, {sketch.input(scattered_boxes(kLength)),
                      sketch.input(whole_numbers(DataType::float32, {kImages, 1, kLength}, 0, 100, 2))}));
  MemoryStore store;
  const std::vector<Tensor> expected = interpret(sketch.graph, sketch.inputs);
  const std::vector<Tensor> actual =
      open_backend("cuda")->compile(sketch.optimized(), {}, store)->make_runner()->run(sketch.inputs);
  for (std::size_t output = 0; output < expected.size(); ++output)
    EXPECT_TRUE(to_integers(actual[output]) == to_integers(expected[output])) << "output " << output;
}

TEST(CudaSelection, FindsTheBestClassAndItsScoreInOnePass) {
  testing::Sketch sketch;
  NodeWriter nodes(sketch.graph);
  const ValueId scores = sketch.apply(Function::sigmoid, {sketch.input({1, 8400, 80})});
  sketch.output(nodes.largest(scores));
  sketch.output(sketch.add(testing::along<ArgReduce>(2), {scores}));
  EXPECT_EQ(make_plan(sketch.optimized(), {}, Precision::fp16).steps.size(), 1);
}

TEST(CudaSelection, KeepsNoListOfCandidatesInMemory) {
  testing::Sketch sketch;
  BoundedNms op;
  op.limit = 20000;
  sketch.output(sketch.add(op, {sketch.input({1, 20000, 4}), sketch.input({1, 3, 20000})}));
  sketch.output(NodeWriter(sketch.graph).top_k(sketch.input({2, 20000}), 9000).first);
  std::size_t working_bytes = 0;
  for (const Buffer& buffer : make_plan(sketch.optimized(), {}, Precision::fp16).buffers)
    working_bytes += buffer.space == Space::arena ? buffer.bytes : 0;
  // Only the positions that top-k gives, which nothing reads.
  EXPECT_LE(working_bytes, sizeof(std::int64_t) * 2 * 9000);
}

}  // namespace
}  // namespace boxkiln::cuda
