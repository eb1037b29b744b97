#include <cmath>

#include "graph/ops/normalize.h"
#include "support/op_cases/table.h"

namespace boxkiln::testing {
namespace {

using F = Function;
using Mode = Reduce::Mode;

struct Pooling {
  const char* name;
  Shape data;
  Window window;
  bool ceil_mode = false;
};

void add_pools(CaseTable& table) {
  const std::vector<Pooling> poolings{
      {"2x2_stride_2", {2, 16, 8, 9}, square_window(2, 2)},
      {"3x3_stride_2", {2, 58, 11, 12}, square_window(3, 2)},
      {"13x13_on_a_small_picture", {1, 8, 10, 5}, square_window(13)},
      {"2x2_pads_at_the_end", {1, 3, 6, 7}, {.kernel = {2, 2}, .pads = {0, 0, 1, 1}}},
      {"ceil_mode", {1, 12, 8, 11}, square_window(3, 2), true},
      {"ceil_mode_drops_a_window",
       {1, 8, 5, 5},
       {.kernel = {2, 2}, .strides = {2, 2}, .pads = {1, 1, 1, 1}},
       true},
      {"everything_uneven", {2, 5, 13, 11}, {{3, 2}, {3, 1}, {2, 3}, {2, 0, 1, 1}}, true},
      {"same_lower", {1, 8, 7, 7}, {.kernel = {4, 4}, .strides = {2, 2}, .auto_pad = AutoPad::same_lower}},
      {"whole_picture", {3, 24, 7, 7}, {.kernel = {7, 7}}},
      {"1d", {2, 6, 21}, {.kernel = {3}, .strides = {2}, .pads = {1, 1}}},
  };
  for (const std::string kind : {"max", "average", "padded_average"}) {
    table.prefix = kind + "_pool";
    for (const Pooling& pooling : poolings) {
      Pool op;
      op.mode = kind == "max" ? Pool::Mode::max : Pool::Mode::average;
      op.count_padding = kind == "padded_average";
      op.window = pooling.window;
      op.ceil_mode = pooling.ceil_mode;
      const CaseTable::Change change = [=](Sketch& s, ValueId x) { return s.add(op, {x}); };
      if (pooling.data.size() == 4 && !op.count_padding) {
        table.add_in_both_layouts(pooling.name, pooling.data, change);
      } else {
        table.add(pooling.name, pooling.data, change);
      }
    }
  }
  table.prefix = "max_pool";
  table.add_on_host("3d", [](Sketch& s) {
    return pool(s, s.input({1, 2, 4, 5, 6}), Pool::Mode::max, {.kernel = {2, 2, 3}});
  });
}

void add_reductions(CaseTable& table) {
  table.prefix = "reduce";
  const std::vector<std::pair<const char*, Mode>> modes{
      {"sum", Mode::sum},         {"mean", Mode::mean}, {"max", Mode::max}, {"min", Mode::min},
      {"product", Mode::product}, {"l1", Mode::l1},     {"l2", Mode::l2},   {"sum_square", Mode::sum_square}};
  for (const auto& mode : modes) {
    table.add(mode.first, {3, 5, 7}, [=](Sketch& s, ValueId x) {
      for (const int axis : {0, 1}) s.output(reduce(s, x, mode.second, {axis}));
      return reduce(s, x, mode.second, {-1}, false);
    });
    if (mode.second == Mode::l2) continue;
    table.add(text("{}_of_integers", mode.first), [=](Sketch& s) {
      s.output(reduce(s, s.input(whole_numbers(DataType::int32, {4, 9}, -9, 9)), mode.second, {1}));
      return reduce(s, s.input(whole_numbers(DataType::int64, {2, 9}, -(1 << 30), 1 << 30)), mode.second,
                    {0});
    });
  }
  for (const Shape& axes : std::vector<Shape>{{1}, {2}, {3}, {2, 3}, {0, 2}, {1, 3}, {0, 2, 3}}) {
    table.add_in_both_layouts("mean_over_" + join(axes, ""), {2, 58, 9, 11},
                              [=](Sketch& s, ValueId x) { return reduce(s, x, Mode::mean, axes); });
  }
  table.add_in_both_layouts("max_of_negative_channels", {2, 13, 5, 5}, [](Sketch& s, ValueId x) {
    return reduce(s, s.apply(F::clip, {x}, -9, -0.25F), Mode::max, {1});
  });
  table.add_in_both_layouts("global_pool", {2, 16, 80, 80}, [](Sketch& s, ValueId x) {
    Reduce op;
    op.mode = Mode::mean;
    op.spatial = true;
    return s.add(op, {relu(s, x)});
  });
  table.add("everything_to_a_scalar", {300, 1001},
            [](Sketch& s, ValueId x) { return reduce(s, x, Mode::l1, {}, false); });
  table.add("long_columns", {5000, 3},
            [](Sketch& s, ValueId x) { return reduce(s, x, Mode::sum_square, {0}); });
  table.add("many_short_rows", {70000, 2}, [](Sketch& s, ValueId x) { return reduce(s, x, Mode::min, {1}); });
  table.add("unit_axis", {4, 1, 5}, [](Sketch& s, ValueId x) { return reduce(s, x, Mode::l2, {1}, false); });
  table.add("any_and_all", [](Sketch& s) {
    const ValueId x = s.input(whole_numbers(DataType::boolean, {40, 3}, 0, 1));
    s.output(reduce(s, x, Mode::max, {1}));
    return reduce(s, x, Mode::min, {1});
  });
}

void add_softmaxes(CaseTable& table) {
  table.prefix = "softmax";
  for (const int axis : {0, 1, 2, 3}) {
    table.add_in_both_layouts(text("axis_{}", axis), {2, 21, 5, 7},
                              [=](Sketch& s, ValueId x) { return softmax(s, x, axis); });
  }
  for (const int length : {1, 2, 8, 12, 21, 32, 33, 625, 1025, 20000}) {
    table.add(text("rows_of_{}", length), [=](Sketch& s) {
      return softmax(s, s.input({11, length}, 4), -1);
    });
  }
  table.add("many_rows", {70000, 2}, [](Sketch& s, ValueId x) { return softmax(s, x, 1); });
  table.add("of_large_values", [](Sketch& s) {
    return softmax(s, s.input(whole_numbers(DataType::float32, {6, 50}, -1010, -1000)), 1);
  });
  table.add("of_masked_values", {3, 40}, [](Sketch& s, ValueId x) {
    std::vector<float> mask(40, -INFINITY);
    mask[35] = mask[38] = 0;
    return softmax(s, sum(s, x, s.constant(float_list(mask))), 1);
  });
  for (const bool log : {false, true}) {
    table.add_in_both_layouts(log ? "log" : "trailing_axes", {2, 6, 4, 5}, [=](Sketch& s, ValueId x) {
      auto op = along<Softmax>(1);
      op.log = log;
      op.trailing_axes = !log;
      return s.add(op, {x});
    });
  }
}

ValueId spelt_out_layer_norm(Sketch& s, ValueId x, std::int64_t axis, const Shape& scale) {
  const ValueId centred = s.apply(F::sub, {x, reduce(s, x, Mode::mean, {axis})});
  const ValueId variance = reduce(s, s.apply(F::pow, {centred, s.number(2)}), Mode::mean, {axis});
  const ValueId normalized =
      s.apply(F::div, {centred, s.apply(F::sqrt, {sum(s, variance, s.number(0.01F))})});
  return sum(s, product(s, normalized, s.weights(scale)), s.weights(scale));
}

void add_norms(CaseTable& table) {
  table.prefix = "layer_norm";
  for (const int length : {1, 7, 64, 257, 5000}) {
    table.add(text("rows_of_{}", length), {2, 5, length}, [=](Sketch& s, ValueId x) {
      return s.add(LayerNorm(), {x, s.weights({length}), s.weights({length})});
    });
  }
  table.add("far_from_zero", [](Sketch& s) {
    return s.add(LayerNorm(),
                 {s.input(whole_numbers(DataType::float32, {4, 96}, 500, 506)), s.weights({96})});
  });
  table.add("scalar_scale", {3, 4, 30}, [](Sketch& s, ValueId x) {
    return s.add(LayerNorm(), {x, s.number(1)});
  });
  table.add("scale_from_an_input", {3, 30}, [](Sketch& s, ValueId x) {
    return s.add(LayerNorm(), {x, s.input({30}), s.input({3, 30})});
  });
  table.add("spelt_out", {2, 9, 40},
            [](Sketch& s, ValueId x) { return spelt_out_layer_norm(s, x, -1, {40}); });
  table.add_in_both_layouts("spelt_out_over_channels", {2, 20, 4, 5}, [](Sketch& s, ValueId x) {
    return spelt_out_layer_norm(s, x, 1, {20, 1, 1});
  });
  for (const int axis : {1, 2}) {
    table.add_in_both_layouts(
        text("from_axis_{}_scaled_by_channel", axis), {2, 10, 4, 5}, [=](Sketch& s, ValueId x) {
          return s.add(along<LayerNorm>(axis), {x, s.weights({10, 1, 1}), s.weights({4, 5})});
        });
  }
  table.prefix = "batch_norm";
  table.add("of_a_picture", {2, 10, 4, 5}, batch_norm);
  table.add("of_a_matrix", {6, 10}, batch_norm);
}

}  // namespace

void add_reduction_cases(CaseTable& table) {
  for (const auto add : {add_pools, add_reductions, add_softmaxes, add_norms}) add(table);
}

}  // namespace boxkiln::testing
