#include "graph/ops/gather.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reshape.h"
#include "graph/ops/sequence.h"
#include "support/op_cases/table.h"

// The building blocks of real networks, and the ways in which tensors can come to share memory.
namespace boxkiln::testing {
namespace {

using F = Function;
using Mode = Reduce::Mode;

ValueId shuffle_unit(Sketch& s, ValueId x) {
  const Shape shape = s.graph.shape(x);
  const std::int64_t half = shape[1] / 2;
  const std::vector<ValueId> halves = split(s, x, 1, {half, half});
  const ValueId branch = relu(s, s.conv(depthwise(s, relu(s, s.conv(halves[1], half)), 3), half));
  const ValueId pairs = s.reshape(s.concat({halves[0], branch}, 1), {shape[0], 2, half, shape[2], shape[3]});
  return s.reshape(s.transpose(pairs, {0, 2, 1, 3, 4}), shape);
}

ValueId shuffle_by_gather(Sketch& s, ValueId x) {
  const ValueId pairs = s.transpose(s.reshape(s.conv(x, 48), {24, 2, 30}), {1, 0, 2});
  const auto half = [&](std::int64_t index) {
    return s.add(Gather(),
                 {s.reshape(pairs, {2, 1, 24, 5, 6}), s.constant(make_tensor<std::int64_t>({}, {index}))});
  };
  return s.conv(s.concat({half(0), s.conv(half(1), 24)}, 1), 16);
}

ValueId focus(Sketch& s, ValueId x) {
  std::vector<ValueId> parts;
  for (const int column : {0, 1}) {
    for (const int row : {0, 1})
      parts.push_back(s.slice(s.slice(x, 2, row, INT64_MAX, 2), 3, column, INT64_MAX, 2));
  }
  return silu(s, padded_conv(s, s.concat(parts, 1), 16, 3));
}

ValueId bottleneck(Sketch& s, ValueId x, std::int64_t stride) {
  const ValueId narrow = relu(s, padded_conv(s, relu(s, s.conv(x, 16)), 16, 3, stride));
  const ValueId wide = s.conv(narrow, 64);
  return relu(s, sum(s, wide, stride == 1 ? x : padded_conv(s, x, 64, 1, stride)));
}

ValueId cross_stage(Sketch& s, ValueId x) {
  std::vector<ValueId> parts = split(s, silu(s, s.conv(x, 32)), 1, {16, 16});
  for (int repeat = 0; repeat < 2; ++repeat)
    parts.push_back(sum(s, parts.back(), silu(s, padded_conv(s, parts.back(), 16, 3))));
  return s.conv(s.concat(parts, 1), 24);
}

ValueId pyramid_pooling(Sketch& s, ValueId x) {
  std::vector<ValueId> parts{s.conv(x, 16)};
  for (int repeat = 0; repeat < 3; ++repeat)
    parts.push_back(pool(s, parts.back(), Pool::Mode::max, square_window(5)));
  return s.conv(s.concat(parts, 1), 16);
}

ValueId pools_side_by_side(Sketch& s, ValueId x) {
  std::vector<ValueId> parts{s.conv(x, 24)};
  for (const int kernel : {9, 5, 13, 5})
    parts.push_back(pool(s, parts[0], Pool::Mode::max, square_window(kernel)));
  return s.conv(s.concat(parts, 1), 16);
}

ValueId partial_stage(Sketch& s, ValueId x) {
  const ValueId main = silu(s, s.conv(x, 16));
  const ValueId bypass = silu(s, s.conv(x, 24));
  const ValueId filtered = silu(s, s.conv(silu(s, depthwise(s, silu(s, s.conv(main, 16)), 3)), 16));
  return s.conv(s.concat({sum(s, main, filtered), bypass}, 1), 24);
}

ValueId dense_block(Sketch& s, ValueId x) {
  x = s.conv(x, 16);
  for (const int growth : {8, 6, 8})
    x = s.concat({x, padded_conv(s, relu(s, batch_norm(s, x)), growth, 3)}, 1);
  return s.conv(x, 8);
}

ValueId squeeze_excite(Sketch& s, ValueId x) {
  const ValueId features = s.conv(x, 44);
  const ValueId hidden = relu(s, s.conv(reduce(s, features, Mode::mean, {2, 3}), 11));
  return s.conv(product(s, features, s.apply(F::hard_sigmoid, {s.conv(hidden, 44)}, 1.0F / 6, 0.5F)), 16);
}

ValueId feature_pyramid(Sketch& s, ValueId x) {
  const ValueId fine = relu(s, s.conv(x, 24));
  const ValueId coarse = relu(s, padded_conv(s, fine, 24, 3, 2));
  const ValueId merged = s.conv(s.concat({upsample(s, coarse), fine}, 1), 24);
  s.output(sum(s, s.conv(merged, 24), upsample(s, coarse)));
  return s.conv(s.concat({padded_conv(s, merged, 16, 3, 2), coarse}, 1), 8);
}

ValueId yolo_head(Sketch& s, ValueId x) {
  std::vector<ValueId> levels;
  for (int level = 0; level < 3; ++level) {
    x = silu(s, padded_conv(s, x, 16, 3, 2));
    const ValueId rows = s.concat(
        {s.conv(x, 4), s.apply(F::sigmoid, {s.conv(x, 1)}), s.apply(F::sigmoid, {s.conv(x, 80)})}, 1);
    levels.push_back(s.reshape(rows, {0, 85, -1}));
  }
  return s.transpose(s.concat(levels, 2), {0, 2, 1});
}

ValueId ssd_head(Sketch& s, ValueId x) {
  const auto rows = [&](ValueId level) {
    return s.reshape(s.transpose(padded_conv(s, level, 6, 3), {0, 2, 3, 1}), {0, -1, 2});
  };
  return softmax(s, s.concat({rows(x), rows(relu(s, padded_conv(s, x, 16, 3, 2)))}, 1), 2);
}

ValueId distribution_head(Sketch& s, ValueId x) {
  const ValueId bins = softmax(s, s.transpose(s.reshape(s.conv(x, 64), {0, 4, 16, -1}), {0, 2, 1, 3}), 1);
  return s.reshape(s.conv(bins, 1), {0, 4, -1});
}

ValueId encoder_layer(Sketch& s, ValueId x) {
  const auto heads = [&](const Shape& order) {
    return s.transpose(s.reshape(linear(s, x, 48), {0, 0, 4, 12}), order);
  };
  const ValueId queries = heads({0, 2, 1, 3});
  const ValueId scores = softmax(s, product(s, matmul(s, queries, heads({0, 2, 3, 1})), s.number(0.29F)), -1);
  const ValueId mixed =
      s.reshape(s.transpose(matmul(s, scores, heads({0, 2, 1, 3})), {0, 2, 1, 3}), {0, 0, 48});
  const ValueId normalized =
      s.add(LayerNorm(), {sum(s, x, linear(s, mixed, 48)), s.weights({48}), s.weights({48})});
  return sum(s, normalized, linear(s, s.apply(F::gelu, {linear(s, normalized, 96)}), 48));
}

ValueId many_branches(Sketch& s, ValueId x) {
  const ValueId trunk = relu(s, s.conv(x, 16));
  std::vector<ValueId> branches;
  for (int branch = 0; branch < 12; ++branch) {
    ValueId value = trunk;
    for (int depth = 0; depth <= branch % 4; ++depth)
      value = s.apply(F::tanh, {padded_conv(s, value, 8 + branch, 3)});
    branches.push_back(s.conv(value, 8));
  }
  return s.conv(s.concat(branches, 1), 8);
}

void add_networks(CaseTable& table) {
  table.prefix = "block";
  for (const int channels : {48, 116}) {
    table.add(text("shuffle_{}", channels), {2, 8, 6, 7}, [=](Sketch& s, ValueId x) {
      return s.conv(shuffle_unit(s, shuffle_unit(s, s.conv(x, channels))), 16);
    });
  }
  table.add("shuffle_by_gather", {1, 8, 5, 6}, shuffle_by_gather);
  table.add("focus", {2, 3, 20, 24}, focus);
  table.add("resnet", {2, 3, 40, 40}, [](Sketch& s, ValueId x) {
    x = pool(s, relu(s, padded_conv(s, x, 32, 7, 2)), Pool::Mode::max, square_window(3, 2));
    return linear(s, s.add(Flatten(), {reduce(s, bottleneck(s, bottleneck(s, x, 2), 1), Mode::mean, {2, 3})}),
                  10);
  });
  for (const int stride : {1, 2}) {
    table.add(text("inverted_residual_stride_{}", stride), {2, 8, 19, 19}, [=](Sketch& s, ValueId x) {
      const ValueId narrow = s.conv(x, 24);
      const ValueId wide = s.apply(F::clip, {s.conv(narrow, 144)}, 0, 6);
      const ValueId result = s.conv(s.apply(F::clip, {depthwise(s, wide, 3, stride)}, 0, 6), 24);
      return stride == 1 ? sum(s, narrow, result) : result;
    });
  }
  table.add("cross_stage", {2, 8, 9, 10}, cross_stage);
  table.add("pyramid_pooling", {2, 8, 13, 13}, pyramid_pooling);
  table.add("pools_side_by_side", {3, 8, 11, 17}, pools_side_by_side);
  table.add("partial_stage", {2, 8, 9, 10}, partial_stage);
  table.add("densely_connected", {2, 8, 7, 7}, dense_block);
  table.add("squeeze_excite", {3, 8, 10, 10}, squeeze_excite);
  table.add("feature_pyramid", {2, 8, 10, 12}, feature_pyramid);
  table.add("yolo_head", {2, 8, 24, 20}, yolo_head);
  table.add("ssd_head", {2, 8, 9, 10}, ssd_head);
  table.add("distribution_head", {2, 8, 5, 6}, distribution_head);
  table.add("distribution_rows", {2, 8, 5, 6}, [](Sketch& s, ValueId x) {
    return linear(s, softmax(s, s.reshape(s.transpose(s.conv(x, 28), {0, 2, 3, 1}), {0, -1, 7}), -1), 1);
  });
  table.add("wide_head_as_planes", {2, 8, 19, 23}, [](Sketch& s, ValueId x) {
    return s.reshape(s.concat({s.conv(x, 4), s.conv(x, 81)}, 1), {0, 85, -1});
  });
  table.add("encoder_layer", {2, 25, 48}, encoder_layer);
  table.add("picture_to_tokens_and_back", {2, 8, 5, 5}, [](Sketch& s, ValueId x) {
    const ValueId tokens = s.transpose(s.reshape(s.conv(x, 48), {2, 48, 25}), {0, 2, 1});
    return s.conv(s.reshape(s.transpose(encoder_layer(s, tokens), {0, 2, 1}), {2, 48, 5, 5}), 8);
  });
  table.add("many_branches", {1, 8, 20, 20}, many_branches);
  table.add("residual_with_padded_channels", {1, 24, 8, 8}, [](Sketch& s, ValueId x) {
    const ValueId y = relu(s, s.conv(x, 24));
    const ValueId padded = s.concat({pool(s, y, Pool::Mode::max, square_window(2, 2)),
                                     s.constant(Tensor(DataType::float32, {1, 4, 4, 4}))},
                                    1);
    return relu(s, sum(s, padded, s.conv(depthwise(s, y, 3, 2), 28)));
  });
  table.add_on_host("host_step_between_convs", [](Sketch& s) {
    const ValueId y = s.conv(s.input({1, 8, 5, 6}), 12);
    return sum(s, y, s.conv(s.add(CumSum(), {y, s.input(integer_list({3}))}), 12));
  });
}

/// `write` gets two convolutions' results, of 16 and 10 channels.
void add_sharing(CaseTable& table, const char* name, ValueId (*write)(Sketch& s, ValueId a, ValueId b)) {
  for (const int batch : {1, 2}) {
    table.add(text("{}_batch_{}", name, batch), {batch, 8, 6, 6}, [=](Sketch& s, ValueId x) {
      const ValueId a = relu(s, s.conv(x, 16));
      return write(s, a, padded_conv(s, x, 10, 3));
    });
  }
}

void add_concat_sharing(CaseTable& table) {
  add_sharing(table, "concat_at_an_odd_offset", [](Sketch& s, ValueId a, ValueId b) {
    return padded_conv(s, s.concat({b, a}, 1), 8, 3);
  });
  add_sharing(table, "concat_of_one_value_twice", [](Sketch& s, ValueId a, ValueId b) {
    return s.conv(s.concat({a, b, a}, 1), 8);
  });
  add_sharing(table, "concat_of_concats", [](Sketch& s, ValueId a, ValueId b) {
    const ValueId inner = s.concat({a, b}, 1);
    return s.conv(s.concat({s.conv(inner, 8), inner}, 1), 8);
  });
  add_sharing(table, "value_in_two_concats", [](Sketch& s, ValueId a, ValueId b) {
    return sum(s, s.conv(s.concat({a, b}, 1), 8), s.conv(s.concat({b, a}, 1), 8));
  });
  add_sharing(table, "concat_and_its_part_are_outputs", [](Sketch& s, ValueId a, ValueId b) {
    const ValueId both = s.concat({a, b}, 1);
    s.output(b);
    s.output(both);
    return s.conv(both, 8);
  });
  add_sharing(table, "part_read_after_the_concat_changes", [](Sketch& s, ValueId a, ValueId b) {
    return sum(s, s.conv(s.apply(F::tanh, {s.concat({b, a}, 1)}), 10), depthwise(s, b, 3));
  });
  add_sharing(table, "concat_with_an_input_and_a_constant", [](Sketch& s, ValueId a, ValueId b) {
    const std::int64_t batch = s.graph.shape(a)[0];
    return s.conv(s.concat({a, s.graph.inputs[0].value, s.weights({batch, 3, 6, 6}), b}, 1), 8);
  });
  add_sharing(table, "concat_along_other_axes", [](Sketch& s, ValueId a, ValueId b) {
    const ValueId rows = s.concat({a, s.conv(b, 16)}, 2);
    const ValueId columns = s.concat({depthwise(s, rows, 3), s.conv(rows, 16)}, 3);
    return padded_conv(s, s.concat({s.conv(columns, 16), columns}, 0), 8, 3);
  });
}

void add_slice_sharing(CaseTable& table) {
  add_sharing(table, "slice_into_conv",
              [](Sketch& s, ValueId a, ValueId) { return padded_conv(s, s.slice(a, 1, 8, 16), 8, 3); });
  add_sharing(table, "odd_slice_into_conv",
              [](Sketch& s, ValueId a, ValueId) { return padded_conv(s, s.slice(a, 1, 3, 14), 8, 3); });
  add_sharing(table, "short_slice_beside_infinities", [](Sketch& s, ValueId a, ValueId b) {
    const ValueId both = s.concat({b, s.apply(F::log, {a})}, 1);
    s.output(s.apply(F::exp, {both}));
    return s.conv(s.slice(both, 1, 0, 10), 8);
  });
  add_sharing(table, "slice_into_depthwise",
              [](Sketch& s, ValueId a, ValueId) { return depthwise(s, s.slice(a, 1, 2, 10), 3); });
  add_sharing(table, "crop_into_padded_conv", [](Sketch& s, ValueId a, ValueId) {
    return padded_conv(s, s.slice(s.slice(a, 2, 1, 5), 3, 2, 5), 8, 3);
  });
  add_sharing(table, "slice_as_residual", [](Sketch& s, ValueId a, ValueId b) {
    return s.conv(relu(s, sum(s, b, s.slice(a, 1, 5, 15))), 8);
  });
  add_sharing(table, "transpose_as_residual", [](Sketch& s, ValueId a, ValueId) {
    return sum(s, s.conv(a, 16), s.transpose(a, {0, 1, 3, 2}));
  });
  add_sharing(table, "slice_across_a_concat", [](Sketch& s, ValueId a, ValueId b) {
    return s.conv(s.slice(s.concat({a, b}, 1), 1, 8, 24), 8);
  });
  add_sharing(table, "halves_swapped", [](Sketch& s, ValueId a, ValueId) {
    const std::vector<ValueId> halves = split(s, a, 1, {8, 8});
    return s.conv(s.concat({halves[1], halves[0]}, 1), 8);
  });
  add_sharing(table, "slices_joined_again", [](Sketch& s, ValueId a, ValueId) {
    s.output(s.concat({s.slice(a, 1, 0, 6, 2), s.slice(a, 1, 6, 9, 2), s.slice(a, 1, 9, 16, 2)}, 1));
    s.output(s.concat({s.slice(a, 3, 5, 2, -1), s.slice(a, 3, 2, 0, -1)}, 3));
    return s.concat({s.slice(s.slice(a, 2, 0, 3), 1, 0, 8), s.slice(s.slice(a, 2, 3, 6), 1, 8, 16)}, 1);
  });
  add_sharing(table, "output_twice_and_reshaped", [](Sketch& s, ValueId a, ValueId) {
    s.output(a);
    s.output(s.reshape(a, {0, -1}));
    s.output(s.slice(a, 1, 0, 8));
    s.output(s.conv(a, 8));
    return a;
  });
}

}  // namespace

void add_block_cases(CaseTable& table) {
  add_networks(table);
  table.prefix = "sharing";
  add_concat_sharing(table);
  add_slice_sharing(table);
}

}  // namespace boxkiln::testing
