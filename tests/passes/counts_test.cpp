#include <cmath>

#include "backend/memory_store.h"
#include "backend/modules.h"
#include "engine/compile.h"
#include "engine/engine_state.h"
#include "graph/interpreter.h"
#include "graph/ops/gather.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_align.h"
#include "graph/ops/selection.h"
#include "support/devices.h"
#include "support/op_cases/table.h"
#include "support/small_model.h"

namespace boxkiln::testing {
namespace {

using F = Function;

constexpr std::int64_t kRows = 60;

/// The rows of a table whose scores, from -1 to 1, pass a threshold that is the first input.
class Counts : public EngineFixture, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { REQUIRE_DEVICE(GetParam()); }

  ValueId where(ValueId flags) { return s.reshape(s.add(NonZero(), {flags}), {-1}); }
  ValueId take(ValueId data, ValueId positions) { return s.add(Gather(), {data, positions}); }
  ValueId column(ValueId data, std::int64_t index) {
    return s.add(along<Gather>(1), {data, s.constant(make_tensor<std::int64_t>({}, {index}))});
  }
  ValueId count_of(ValueId data) { return take(s.add(ShapeOf(), {data}), s.list({0})); }
  ValueId over(ValueId data, float least) { return s.apply(F::greater, {data, s.number(least)}); }
  std::vector<ValueId> best(ValueId data, std::int64_t most, bool largest = true) {
    auto op = std::make_shared<TopK>();
    op->largest = largest;
    const ValueId k = reduce(s, s.concat({s.list({most}), count_of(data)}, 0), Reduce::Mode::min, {0});
    return s.graph.add_node("best", op, {data, k}, 2);
  }
  ValueId boxes() {
    const ValueId corners = s.input({kRows, 2}, 4);
    return sum(s, s.concat({corners, sum(s, corners, s.apply(F::exp, {s.input({kRows, 2}, 2)}))}, 1),
               s.number(4));
  }

  /// Checks the results with no rows, few, many and all. Gives the nodes that are left with no fixed shape.
  std::string left_after_passes(const std::vector<ValueId>& outputs, bool with_no_rows = true) {
    for (const ValueId value : outputs) s.output(value);
    optimized = s.optimized();
    const auto backend = open_backend(GetParam());
    MemoryStore store;
    const auto runner = compile_optimized(optimized, *backend, {.tune = false}, store)->make_runner();
    for (const float least : {2.0F, 0.9F, 0.0F, -2.0F}) {
      if (least > 1 && !with_no_rows) continue;
      s.inputs[0] = make_tensor<float>({1}, {least});
      EXPECT_TRUE(all_near(runner->run(s.inputs), interpret(s.graph, s.inputs), 1e-4F)) << "above " << least;
    }
    std::vector<std::string_view> kinds;
    for (const Node& node : optimized.nodes) {
      if (!optimized.values[node.outputs[0]].type) kinds.push_back(node.op->kind());
    }
    return join(kinds, " ");
  }

  template <class T>
  std::vector<const T*> all() const {
    std::vector<const T*> found;
    for (const Node& node : optimized.nodes) {
      if (node.as<T>() != nullptr) found.push_back(node.as<T>());
    }
    return found;
  }

  Sketch s;
  ValueId threshold = s.input({1});
  ValueId scores = s.input({kRows});
  ValueId chosen = where(s.apply(F::greater, {scores, threshold}));
  ValueId rows = take(s.input({kRows, 8}), chosen);
  Graph optimized;
};

TEST_P(Counts, LayersOnChosenRowsGetFixedShapes) {
  const ValueId layer = softmax(s, relu(s, matmul(s, rows, s.weights({8, 12}))), 1);
  const ValueId cubes = s.add(Reshape(), {layer, s.concat({count_of(rows), s.list({3, 4})}, 0)});
  EXPECT_EQ(left_after_passes({s.transpose(cubes, {1, 0, 2}), chosen}), "KeptRows KeptRows");
}

TEST_P(Counts, ASecondChoiceCountsAmongTheRowsOfTheFirst) {
  const ValueId flat = s.reshape(rows, {-1});
  const ValueId second = where(over(flat, 0.3F));
  const ValueId pairs = s.reshape(s.concat({rows, rows}, 1), {-1, 2});
  EXPECT_EQ(left_after_passes({second, take(flat, second), take(pairs, second)}, false),
            "KeptRows KeptRows KeptRows");
}

TEST_P(Counts, RankingPassesOverRowsThatAreNotKept) {
  const ValueId keys = column(rows, 0);
  const ValueId infinite = s.apply(F::where, {over(keys, 0.5F), keys, s.number(-INFINITY)});
  const std::vector<ValueId> most = best(infinite, 20);
  const std::vector<ValueId> least = best(keys, 7, false);
  const std::string left =
      left_after_passes({take(chosen, most[1]), s.slice(take(rows, most[1]), 0, 0, 5), least[0], least[1]});
  EXPECT_EQ(left, "KeptRows KeptRows KeptRows KeptRows");
}

TEST_P(Counts, SuppressionStopsAtTheBoxesThatAreUsed) {
  const ValueId candidates = take(boxes(), chosen);
  const ValueId kept = s.add(NonMaxSuppression(), {s.add(Unsqueeze(), {candidates, s.list({0})}),
                                                   s.add(Unsqueeze(), {take(scores, chosen), s.list({0, 1})}),
                                                   s.list({INT64_MAX}), s.number(0.3F)});
  const ValueId first = s.slice(column(kept, 2), 0, 0, 9);
  EXPECT_EQ(left_after_passes({first, take(candidates, first), take(chosen, first)}),
            "KeptRows KeptRows KeptRows");
  ASSERT_EQ(all<BoundedNms>().size(), 1);
  EXPECT_EQ(all<BoundedNms>()[0]->limit, 9);
}

TEST_P(Counts, PoolingLevelByLevelBecomesOnePyramid) {
  const ValueId regions = take(boxes(), chosen);
  const ValueId levels = s.apply(F::floor, {product(s, column(rows, 0), s.number(2))});
  ValueId pooled = s.add(Expand(), {s.number(0), s.concat({count_of(regions), s.list({8, 2, 2})}, 0)});
  // The fourth level, 1, has no map and stays zero.
  for (const int level : {-2, -1, 0}) {
    const ValueId own = where(s.apply(F::equal, {levels, s.number(level)}));
    RoiAlign op;
    op.height = op.width = op.samples = 2;
    op.scales = {std::exp2(-2.0F - level)};
    const ValueId images = s.add(Expand(), {s.list({0}), count_of(own)});
    const ValueId part = s.add(op, {s.input({1, 8, 4 - 6 * level, 12}), take(regions, own), images});
    const ValueId places = s.add(Expand(), {s.reshape(own, {-1, 1, 1, 1}), s.add(ShapeOf(), {part})});
    pooled = s.add(ScatterElements(), {pooled, places, part});
  }
  EXPECT_EQ(left_after_passes({pooled}), "KeptRows");
  ASSERT_EQ(all<RoiAlign>().size(), 1);
  EXPECT_EQ(all<RoiAlign>()[0]->scales.size(), 3);
}

TEST_P(Counts, RowsCanBeJoinedSummedAndWrittenBack) {
  const ValueId joined =
      s.concat({rows, s.input({3, 8}), take(s.input({kRows, 8}), where(over(scores, 0.5F)))}, 0);
  const ValueId written =
      s.add(ScatterND(), {s.input({kRows, 8}), s.reshape(chosen, {-1, 1}), relu(s, rows)});
  EXPECT_EQ(left_after_passes({joined, written, reduce(s, rows, Reduce::Mode::sum, {0}),
                               reduce(s, joined, Reduce::Mode::max, {0, 1}, false)}),
            "KeptRows");
}

TEST_P(Counts, TheRowsOfSeveralPicturesShareALayerAndPartAgain) {
  const ValueId second = take(s.input({kRows, 8}), where(over(scores, 0.5F)));
  const ValueId third = take(s.input({9, 8}), where(over(s.input({9}), 0)));
  const ValueId layer = matmul(s, s.concat({rows, second, third}, 0), s.weights({8, 6}));
  std::vector<ValueId> bounds{s.list({0})};
  for (const ValueId part : {rows, second, third}) bounds.push_back(sum(s, bounds.back(), count_of(part)));
  const ValueId pairs = s.add(Reshape(), {layer, s.concat({bounds[3], s.list({-1, 2})}, 0)});
  const auto between = [&](int start, int end) {
    return s.add(Slice(), {pairs, bounds[start], bounds[end]});
  };
  EXPECT_EQ(left_after_passes({between(0, 1), between(1, 2), between(2, 3)}), "KeptRows KeptRows KeptRows");
}

TEST_P(Counts, CuttingAFixedAxisAtTheCountIsLeftToTheHost) {
  const ValueId line = s.add(Unsqueeze(), {take(scores, chosen), s.list({0})});
  const std::string left = left_after_passes({s.add(Slice(), {line, s.list({0}), count_of(rows)})});
  EXPECT_TRUE(left.ends_with("Slice")) << left;
}

TEST_P(Counts, RowsThatAreNotKeptMayHoldBadIndices) {
  const ValueId passes = s.apply(F::greater, {scores, threshold});
  const ValueId positions = s.apply(F::where, {passes, s.list({2}), s.list({1000})});
  EXPECT_EQ(left_after_passes({take(s.input({5, 3}), take(positions, chosen))}), "KeptRows");
}

TEST_P(Counts, WhatMixesRowsSeesOnlyTheKeptOnes) {
  const ValueId second = where(over(column(rows, 1), -0.5F));
  const ValueId picture = s.reshape(rows, {1, 1, -1, 8});
  const std::string left = left_after_passes(
      {softmax(s, rows, 0), reduce(s, rows, Reduce::Mode::mean, {0}), s.slice(rows, 0, 0, 2),
       s.slice(rows, 0, -1, INT64_MIN, -1), s.reshape(s.transpose(rows, {1, 0}), {-1, 8}),
       matmul(s, rows, s.transpose(rows, {1, 0})), sum(s, second, second), s.concat({rows, rows}, 0),
       s.add(Slice(), {scores, s.list({0}), count_of(rows)}), take(scores, second),
       pool(s, picture, Pool::Mode::max, square_window(3))},
      false);
  EXPECT_NE(left.find("Softmax Reduce"), std::string::npos) << left;
}

TEST_P(Counts, ALongRowIsRankedInPartsWithTheSameTies) {
  Tensor values = whole_numbers(DataType::float32, {2, 70001}, 0, 300);
  std::ranges::fill(values.values<float>().last(69990), -INFINITY);
  const std::vector<ValueId> top =
      s.graph.add_node("top", std::make_shared<TopK>(), {s.input(values), s.list({500})}, 2);
  left_after_passes({take(top[0], s.list({0})), top[1]});
  EXPECT_EQ(all<TopK>().size(), 2);
}

INSTANTIATE_TEST_SUITE_P(Passes, Counts, ::testing::Values("cpu", "cuda"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace boxkiln::testing
