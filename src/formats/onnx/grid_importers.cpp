#include "formats/onnx/elements.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/gather.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"
#include "graph/ops/selection.h"

// Operators that come down to arithmetic on positions, which folds away once shapes are known.
namespace boxkiln::onnx {
namespace {

using enum Function;

/// [axes, count]: the coordinates of every position in a shape, in row-major order.
ValueId all_coordinates(NodeReader& node, ValueId shape) {
  return node.add(NonZero(), {node.add(Expand(), {node.scalar(1, DataType::boolean), shape})});
}

ValueId with_axis(NodeReader& node, ValueId value, std::int64_t axis) {
  return node.add(Unsqueeze(), {value, node.list({axis})});
}

/// 0, 1 and so on along an axis of `data`.
ValueId positions_along(NodeReader& node, ValueId data, std::int64_t axis) {
  return node.along(node.positions(node.size_along(data, axis)), data, axis);
}

Values import_affine_grid(NodeReader& node) {
  const ValueId pixels = node.slice(node.input(1), 0, node.list({2}), node.list({INT64_MAX}));
  const ValueId lengths = with_axis(node, node.cast(pixels, DataType::float32), 1);
  const ValueId coordinates = node.cast(all_coordinates(node, pixels), DataType::float32);
  const ValueId one = node.scalar(1);
  const ValueId fractions =
      node.flag("align_corners")
          ? node.apply(div, {coordinates, node.apply(max, {node.apply(sub, {lengths, one}), one})})
          : node.apply(div, {node.apply(add, {coordinates, node.scalar(0.5)}), lengths});
  const ValueId x_first = node.reversed(node.apply(sub, {node.apply(add, {fractions, fractions}), one}), 0);
  const ValueId homogeneous = node.add(Pad(), {x_first, node.list({0, 0, 1, 0}), one});
  const ValueId points = node.transpose(node.add(MatMul(), {node.input(0), homogeneous}), {0, 2, 1});
  return {node.reshape(points, node.joined({node.sizes(points, 0, 1), pixels, node.sizes(pixels)}))};
}

Values import_columns_to_image(NodeReader& node) {
  const ValueId image = node.input(1);
  const ValueId block = node.input(2);
  const auto setting = [&](const std::string& name) { return node.list(node.get(name, Shape{1})); };
  const ValueId one = node.list({1});
  const ValueId pads = node.reshape(node.list(node.get("pads", Shape{0, 0})), node.list({2, -1}));
  const ValueId padded =
      node.apply(add, {image, node.reduce(Reduce::Mode::sum, pads, node.list({0}), false)});
  const ValueId reach =
      node.apply(add, {node.apply(mul, {node.apply(sub, {block, one}), setting("dilations")}), one});
  const ValueId cells =
      node.apply(add, {node.apply(div, {node.apply(sub, {padded, reach}), setting("strides")}), one});
  const auto offsets = [&](ValueId shape, const std::string& spacing) {
    return node.apply(mul, {node.transpose(all_coordinates(node, shape), {1, 0}), setting(spacing)});
  };
  const ValueId targets =
      node.apply(add, {with_axis(node, offsets(block, "dilations"), 1), offsets(cells, "strides")});

  // Images and channels go last, so that each position takes one row of them.
  const ValueId planes = node.reshape(
      node.input(0), node.joined({node.list({-1}), node.sizes(targets, 0, 1), node.sizes(node.input(0), 2)}));
  const ValueId count = node.sizes(planes, 0, 1);
  ScatterND scatter;
  scatter.mode = ScatterMode::add;
  const ValueId zeros =
      node.add(Expand(), {node.scalar(0, node.element(planes)), node.joined({padded, count})});
  const ValueId sums = node.add(scatter, {zeros, targets, node.transpose(planes, {1, 2, 0})});
  const ValueId starts =
      node.add(Expand(), {node.gather(pads, node.scalar(0, DataType::int64)), node.sizes(image)});
  const ValueId inside = node.add(Slice(), {sums, starts, node.apply(add, {starts, image})});
  const ValueId rows = node.transpose(node.reshape(inside, node.joined({node.list({-1}), count})), {1, 0});
  return {node.reshape(rows, node.joined({node.sizes(node.input(0), 0, 1), node.list({-1}), image}))};
}

Values import_eye_like(NodeReader& node) {
  const ValueId matrix = node.transpose(node.input(0), {0, 1});  // It fails on any other rank.
  const DataType element = node.has("dtype") ? computed_type(node.integer("dtype", 0)) : node.element(matrix);
  const ValueId diagonal =
      node.apply(add, {positions_along(node, matrix, 0), node.list({node.integer("k", 0)})});
  return {node.cast(node.apply(equal, {positions_along(node, matrix, 1), diagonal}), element)};
}

Values import_one_hot(NodeReader& node) {
  const std::int64_t axis = node.integer("axis", -1);
  const ValueId indices = with_axis(node, node.cast(node.input(0), DataType::int64), axis);
  const ValueId positions =
      node.along(node.positions(node.cast(node.input(1), DataType::int64)), indices, axis);
  const ValueId from_end = node.apply(sub, {positions, node.sizes(positions, 0, 1)});
  const ValueId hot = node.apply(
      logical_or, {node.apply(equal, {indices, positions}), node.apply(equal, {indices, from_end})});
  const auto value = [&](int index) {
    return node.gather(node.input(2), node.scalar(index, DataType::int64));
  };
  return {node.apply(where, {hot, value(1), value(0)})};
}

Values import_reverse_sequence(NodeReader& node) {
  const ValueId data = node.input(0);
  GatherElements pick;
  pick.axis = node.integer("time_axis", 0);
  const ValueId steps = positions_along(node, data, pick.axis);
  const ValueId lengths = node.along(node.input(1), data, node.integer("batch_axis", 1));
  const ValueId mirrored = node.apply(sub, {node.apply(sub, {lengths, node.list({1})}), steps});
  const ValueId sources = node.apply(where, {node.apply(less, {steps, lengths}), mirrored, steps});
  return {node.add(pick, {data, node.add(Expand(), {sources, node.sizes(data)})})};
}

Values import_center_crop_pad(NodeReader& node) {
  const ValueId data = node.input(0);
  const ValueId axes = node.has("axes") ? node.list(node.required<Shape>("axes")) : kNoValue;
  const ValueId sizes = axes == kNoValue ? node.sizes(data) : node.gather(node.sizes(data), axes);
  const ValueId growth = node.apply(sub, {node.cast(node.input(1), DataType::int64), sizes});
  const ValueId before = node.apply(div, {growth, node.list({2})});
  return {node.add(Pad(), {data, node.joined({before, node.apply(sub, {growth, before})}), kNoValue, axes})};
}

}  // namespace

Importers grid_importers() {
  return {
      {"AffineGrid", import_affine_grid},
      {"CenterCropPad", import_center_crop_pad},
      {"Col2Im", {import_columns_to_image, "Runs on the host"}},
      {"EyeLike", import_eye_like},
      {"OneHot", import_one_hot},
      {"ReverseSequence", import_reverse_sequence},
  };
}

}  // namespace boxkiln::onnx
