#include <cmath>

#include "graph/ops/gather.h"
#include "graph/ops/movement.h"
#include "graph/ops/selection.h"
#include "support/op_cases/table.h"

// The values that these cases rank are small whole numbers: ties abound, and no precision changes the order.
namespace boxkiln::testing {
namespace {

using F = Function;
using enum DataType;

std::vector<ValueId> top(Sketch& s, ValueId data, std::int64_t count, std::int64_t axis = -1,
                         bool largest = true) {
  auto op = std::make_shared<TopK>(along<TopK>(axis));
  op->largest = largest;
  return s.graph.add_node("top", op, {data, s.list({count})}, 2);
}

ValueId both(Sketch& s, const std::vector<ValueId>& values) {
  s.output(values[0]);
  return values[1];
}

void add_top_k(CaseTable& table) {
  table.prefix = "top_k";
  struct Ranking {
    const char* name;
    Shape shape;
    std::int64_t count;
    std::int64_t spread;
    std::int64_t axis = -1;
    bool largest = true;
    DataType element = float32;
  };
  const std::vector<Ranking> rankings{
      {"one", {5, 80}, 1, 20},
      {"all", {3, 37}, 37, 10},
      {"of_one", {4, 1}, 1, 10},
      {"all_equal", {2, 3000}, 300, 0},
      {"300_of_24000", {2, 24000}, 300, 1000},
      {"300_of_24000_mostly_tied", {1, 24000}, 300, 3},
      {"1000_of_200000", {200000}, 1000, 2000},
      {"5000_of_9000", {1, 9000}, 5000, 2000},
      {"100_of_9100_nearly_all_tied", {2, 9100}, 100, 1},
      {"200_of_513_in_many_rows", {700, 513}, 200, 400},
      {"4_of_33_in_many_rows", {2, 300, 4, 33}, 4, 30},
      {"smallest", {3, 500}, 40, 50, -1, false},
      {"middle_axis", {2, 100, 3}, 7, 20, 1},
      {"first_axis", {50, 6}, 50, 20, 0, false},
      {"int32", {2, 700}, 30, 1 << 30, -1, true, int32},
  };
  for (const Ranking& row : rankings) {
    table.add(row.name, [=](Sketch& s) {
      return both(s, top(s, s.input(whole_numbers(row.element, row.shape, -row.spread, row.spread)),
                         row.count, row.axis, row.largest));
    });
  }
  table.add_on_host("int64", [](Sketch& s) {
    return both(s, top(s, s.input(whole_numbers(int64, {2, 90}, 1LL << 60, (1LL << 60) + 40)), 9));
  });
  table.add("infinities_and_signed_zeros", [](Sketch& s) {
    return both(s, top(s, s.input(float_list({-0.0F, -INFINITY, 0, 3, INFINITY, -0.0F, -2, -INFINITY})), 7));
  });
  for (const int least : {90, 99}) {
    table.add(text("of_scores_padded_below_{}", least), [=](Sketch& s) {
      const ValueId x = s.input(whole_numbers(float32, {2, 4000}, 0, 100));
      const ValueId passes = s.apply(F::greater, {x, s.number(least)});
      return both(s, top(s, s.apply(F::where, {passes, x, s.number(-INFINITY)}), 100));
    });
  }
  table.add("values_alone", {3, 50}, [](Sketch& s, ValueId x) { return top(s, x, 5)[0]; });
  table.add("of_channels_after_a_conv", {2, 8, 4, 5},
            [](Sketch& s, ValueId x) { return top(s, s.conv(x, 21), 3, 1)[0]; });
  table.add("picks_labels_and_boxes", [](Sketch& s) {
    const ValueId scores = s.reshape(s.input(whole_numbers(float32, {2, 100, 80}, -900, 900)), {2, -1});
    const ValueId indices = both(s, top(s, scores, 50));
    const ValueId rows = s.apply(F::div, {indices, s.list({80})});
    s.output(s.apply(F::sub, {indices, product(s, rows, s.list({80}))}));
    return s.add(along<GatherElements>(1),
                 {s.input({2, 100, 4}), s.add(Tile(), {s.reshape(rows, {2, 50, 1}), s.list({1, 1, 4})})});
  });
}

void add_arg_reductions(CaseTable& table) {
  for (const bool largest : {true, false}) {
    table.prefix = largest ? "arg_max" : "arg_min";
    for (const bool last : {false, true}) {
      for (const DataType element : {float32, int64}) {
        table.add(text("{}_of_ties_{}", last ? "last" : "first", name_of(element)), [=](Sketch& s) {
          ArgReduce op;
          op.largest = largest;
          op.last_on_tie = last;
          const ValueId x = s.input(whole_numbers(element, {3, 80, 1100}, -20, -1));
          s.output(s.add(op, {x}));
          op.axis = 1;
          s.output(s.add(op, {x}));
          op.axis = -1;
          op.keep_dims = false;
          return s.add(op, {x});
        });
      }
    }
  }
  table.prefix = "arg_max";
  for (const std::int64_t axis : {1, 2}) {
    table.add(text("beside_the_maximum_along_{}", axis), [=](Sketch& s) {
      const ValueId x = s.input(whole_numbers(float32, {2, 85, 333}, -40, 40));
      s.output(reduce(s, x, Reduce::Mode::max, {axis}, axis == 1));
      s.output(reduce(s, x, Reduce::Mode::max, {3 - axis}));
      s.output(reduce(s, x, Reduce::Mode::min, {axis}));
      return s.add(along<ArgReduce>(axis), {x});
    });
  }
  table.prefix = "arg_min";
  table.add("of_infinities", [](Sketch& s) {
    auto op = along<ArgReduce>(1);
    op.largest = false;
    return s.add(
        op, {s.input(make_tensor<float>({2, 3}, {INFINITY, INFINITY, INFINITY, 1, -INFINITY, -INFINITY}))});
  });
}

struct Suppression {
  const char* name;
  Shape scores;
  std::int64_t limit;
  float iou;
  std::optional<float> score;
  std::int64_t field = 40;  ///< How far apart the boxes may lie.
  bool centered = false;
};

/// Some boxes have no area, and some have their corners the wrong way round.
Tensor boxes_for(const Suppression& row) {
  const Shape shape{row.scores[0], row.scores[2], 4};
  Tensor boxes = whole_numbers(float32, shape, 0, row.field);
  const std::vector<float> sides = to_floats(whole_numbers(float32, shape, row.centered ? 0 : -3, 24, 1));
  const std::span<float> values = boxes.values<float>();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i % 4 >= 2) values[i] = sides[i] + (row.centered ? 0 : values[i - 2]);
  }
  return boxes;
}

ValueId suppress(Sketch& s, const Suppression& row) {
  NonMaxSuppression op;
  op.center_boxes = row.centered;
  return s.add(op, {s.input(boxes_for(row)), s.input(whole_numbers(float32, row.scores, -20, 100, 2)),
                    s.list({row.limit}), s.number(row.iou), row.score ? s.number(*row.score) : kNoValue});
}

/// The host lists what the device has kept, since the count depends on the data.
void add_suppressions(CaseTable& table) {
  table.prefix = "nms";
  const std::vector<Suppression> suppressions{
      {"one_class", {1, 1, 200}, 200, 0.4501F, 30},
      {"batches_and_classes", {2, 5, 333}, 20, 0.3001F, 50},
      {"80_classes", {1, 80, 2125}, 100, 0.6001F, 90, 100},
      {"thousands_kept", {1, 1, 6000}, INT64_MAX, 0.5001F, 0, 900},
      {"thousands_dropped", {1, 2, 9000}, 300, 0.1001F, 0},
      {"one_more_than_a_block_holds", {1, 2, 1025}, 1025, 0.5001F, {}, 300},
      {"limit_reached_in_a_later_batch", {1, 1, 5000}, 700, 0.3001F, 0, 250},
      {"many_small_blocks", {8, 91, 600}, 200, 0.4001F, 40, 150},
      {"too_many_to_cache", {1, 1, 60001}, 150, 0.2001F, 0, 200},
      {"no_score_threshold", {1, 2, 70}, 70, 0.5001F, {}},
      {"iou_exactly_at_the_threshold", {1, 1, 500}, 500, 0.5F, 0, 4},
      {"iou_0", {1, 2, 100}, 100, 0, 0},
      {"iou_1", {1, 2, 100}, 100, 1, 0},
      {"limit_1", {2, 3, 65}, 1, 0.5001F, 0},
      {"limit_0", {1, 2, 10}, 0, 0.5001F, 0},
      {"nothing_scores_enough", {2, 3, 50}, 10, 0.5001F, 100},
      {"one_box", {1, 1, 1}, 10, 0.5001F, {}},
      {"centred_boxes", {2, 2, 150}, 50, 0.4001F, 10, 40, true},
  };
  for (const Suppression& row : suppressions)
    table.add_on_host(row.name, [=](Sketch& s) { return suppress(s, row); });
  table.add_on_host("then_gather", [=](Sketch& s) {
    const ValueId rows = s.add(along<Gather>(1), {suppress(s, suppressions[0]), s.list({2})});
    return product(s, s.add(along<Gather>(1), {s.graph.inputs[0].value, rows}), s.number(2));
  });
  table.prefix = "non_zero";
  for (const int threshold : {0, 9}) {
    table.add_on_host(threshold == 0 ? "then_gather" : "finds_nothing", [=](Sketch& s) {
      const ValueId x = s.input(whole_numbers(float32, {60}, -5, 5));
      const ValueId found = s.add(NonZero(), {s.apply(F::greater, {x, s.number(threshold)})});
      s.output(found);
      return s.apply(F::sqrt, {s.add(Gather(), {x, found})});
    });
  }
}

}  // namespace

void add_selection_cases(CaseTable& table) {
  for (const auto add : {add_top_k, add_arg_reductions, add_suppressions}) add(table);
}

void add_empty_cases(CaseTable& table) {
  table.prefix = "empty";
  table.add("function", {0, 4}, [](Sketch& s, ValueId x) { return relu(s, sum(s, x, s.weights({4}))); });
  table.add("batch_through_layers", {0, 8, 6, 6}, [](Sketch& s, ValueId x) {
    return upsample(s, pool(s, depthwise(s, s.conv(x, 8, 3), 3), Pool::Mode::max, square_window(2, 2)));
  });
  table.add("rows_through_layers", {2, 0, 8}, [](Sketch& s, ValueId x) {
    return s.transpose(softmax(s, linear(s, x, 5), -1), {2, 0, 1});
  });
  table.add("slice", {3, 4}, [](Sketch& s, ValueId x) {
    s.output(relu(s, x));
    return s.slice(x, 1, 3, 1);
  });
  table.add("part_of_a_concat", {1, 8, 4, 4}, [](Sketch& s, ValueId x) {
    const ValueId y = s.conv(x, 8);
    return s.conv(s.concat({s.slice(y, 1, 0, 0), y, s.input({1, 0, 4, 4})}, 1), 8);
  });
  table.add("indices", {5, 3}, [](Sketch& s, ValueId x) {
    return s.add(Gather(), {x, s.input(integer_list({}))});
  });
  table.add("top_0", {2, 9}, [](Sketch& s, ValueId x) { return both(s, top(s, x, 0)); });
  table.add_on_host("axis_reduced", [](Sketch& s) {
    const ValueId x = s.input({3, 0});
    for (const auto mode : {Reduce::Mode::sum, Reduce::Mode::product}) s.output(reduce(s, x, mode, {1}));
    return reduce(s, x, Reduce::Mode::max, {1});
  });
  table.add_on_host("depth_of_a_product", [](Sketch& s) {
    return matmul(s, s.input({3, 0}), s.input({0, 4}));
  });
  table.add_on_host("padded", [](Sketch& s) {
    return s.add(Pad(), {s.input({0, 4}), s.list({0, 0, 3, 0}), s.number(-1)});
  });
  table.add_on_host("boxes_to_suppress", [](Sketch& s) { return suppress(s, {"", {1, 3, 0}, 10, 0.5F, 0}); });
}

}  // namespace boxkiln::testing
