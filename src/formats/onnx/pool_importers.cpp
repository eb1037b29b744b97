#include "base/fail.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/gather.h"
#include "graph/ops/max_pool_indices.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"
#include "graph/ops/roi_pool.h"

namespace boxkiln::onnx {
namespace {

using enum Function;

Pool read_pool(NodeReader& node, Pool::Mode mode) {
  Pool op;
  op.mode = mode;
  op.window = read_window(node);
  op.ceil_mode = node.flag("ceil_mode");
  return op;
}

Values import_average_pool(NodeReader& node) {
  Pool op = read_pool(node, Pool::Mode::average);
  op.count_padding = node.flag("count_include_pad");
  return {node.add(op, node.inputs())};
}

Values import_max_pool(NodeReader& node) {
  MaxPoolIndices indices;
  indices.pool = read_pool(node, Pool::Mode::max);
  indices.column_major = node.flag("storage_order");
  const ValueId positions =
      node.output_count() > 1 ? node.add(indices, {node.cast(node.input(0), DataType::float32)}) : kNoValue;
  return {node.add(indices.pool, {node.input(0)}), positions};
}

ValueId pool_globally(NodeReader& node, Reduce::Mode mode, ValueId data) {
  Reduce op;
  op.mode = mode;
  op.spatial = true;
  return node.add(op, {data});
}

template <Reduce::Mode kMode>
Values import_global_pool(NodeReader& node) {
  return {pool_globally(node, kMode, node.input(0))};
}

Values norm_by(NodeReader& node, const std::function<ValueId(ValueId)>& sum) {
  const auto order = static_cast<double>(node.integer("p", 2));
  if (order < 1) fail_input("p must be at least 1, not {}", order);
  const ValueId powers = node.apply(pow, {node.apply(abs, {node.input(0)}), node.scalar(order)});
  return {node.apply(pow, {sum(powers), node.scalar(1 / order)})};
}

Values import_global_lp_pool(NodeReader& node) {
  return norm_by(node, [&](ValueId powers) { return pool_globally(node, Reduce::Mode::sum, powers); });
}

Values import_lp_pool(NodeReader& node) {
  Pool op = read_pool(node, Pool::Mode::average);
  if (op.ceil_mode) fail_unsupported("ceil_mode is not supported");
  op.count_padding = true;
  const ValueId taps = node.scalar(element_count(op.window.kernel));
  return norm_by(node, [&](ValueId powers) { return node.apply(mul, {node.add(op, {powers}), taps}); });
}

Values import_local_response_norm(NodeReader& node) {
  const auto size = node.required<std::int64_t>("size");
  if (size < 1) fail_input("the size is {}", size);
  Pool across_channels;
  across_channels.mode = Pool::Mode::average;
  across_channels.window = {.kernel = {size, 1}, .pads = {(size - 1) / 2, 0, size / 2, 0}};
  across_channels.count_padding = true;
  const ValueId data = node.input(0);
  const ValueId planes =
      node.add(Unsqueeze(), {node.add(Reshape(), {data, node.list({0, 0, -1})}), node.list({1})});
  const ValueId mean =
      node.reshape(node.add(across_channels, {node.apply(mul, {planes, planes})}), node.sizes(data));
  const ValueId base = node.apply(add, {node.apply(mul, {mean, node.scalar(node.get("alpha", 1e-4F))}),
                                        node.scalar(node.get("bias", 1.0F))});
  return {node.apply(div, {data, node.apply(pow, {base, node.scalar(node.get("beta", 0.75F))})})};
}

Values import_max_unpool(NodeReader& node) {
  const Shape kernel = node.required<Shape>("kernel_shape");
  const std::int64_t axes = std::ssize(kernel);
  const ValueId data = node.input(0);
  const ValueId pads = node.reshape(node.list(node.get("pads", Shape(2 * axes))), node.list({2, axes}));
  const ValueId steps = node.apply(sub, {node.sizes(data, 2), node.list({1})});
  const ValueId padded = node.apply(
      add, {node.apply(mul, {steps, node.list(node.get("strides", Shape(axes, 1)))}), node.list(kernel)});
  const ValueId pixels =
      node.apply(sub, {padded, node.reduce(Reduce::Mode::sum, pads, node.list({0}), false)});
  const ValueId shape = node.joined({node.sizes(data, 0, 2), pixels});
  const auto flat = [&](ValueId value) { return node.reshape(value, node.list({-1})); };
  const ValueId zeros = flat(node.add(Expand(), {node.scalar(0, node.element(data)), shape}));
  const ValueId filled = node.add(ScatterElements(), {zeros, flat(node.input(1)), flat(data)});
  // Runtimes disagree on what indices mean in a larger output, so the reshape refuses one.
  return {node.reshape(filled, node.optional_input(2) != kNoValue ? node.input(2) : shape)};
}

Values import_roi_pool(NodeReader& node) {
  const Shape pooled = node.required<Shape>("pooled_shape");
  if (pooled.size() != 2) fail_input("pooled_shape [{}] is not a height and a width", join(pooled));
  RoiPool op;
  op.height = pooled[0];
  op.width = pooled[1];
  op.scale = node.get("spatial_scale", 1.0F);
  return {node.add(op, node.inputs())};
}

}  // namespace

Importers pool_importers() {
  return {
      {"AveragePool", {import_average_pool, "1 to 3 spatial axes"}},
      {"GlobalAveragePool", import_global_pool<Reduce::Mode::mean>},
      {"GlobalLpPool", import_global_lp_pool},
      {"GlobalMaxPool", import_global_pool<Reduce::Mode::max>},
      {"LRN", import_local_response_norm},
      {"LpPool", {import_lp_pool, "1 to 3 spatial axes; no `ceil_mode`"}},
      {"MaxPool", {import_max_pool, "1 to 3 spatial axes. The indices are found on the host"}},
      {"MaxRoiPool", {import_roi_pool, "Runs on the host"}},
      {"MaxUnpool", {import_max_unpool, "`output_shape` must be the one that the window gives"}},
  };
}

}  // namespace boxkiln::onnx
