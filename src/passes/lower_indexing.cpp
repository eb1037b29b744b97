#include "graph/indexing.h"
#include "graph/node_writer.h"
#include "graph/operands.h"
#include "graph/ops/gather.h"
#include "graph/ops/sequence.h"
#include "passes/place_parts.h"
#include "passes/rules.h"

namespace boxkiln::passes {
namespace {

using Inputs = std::span<const ValueId>;

/// Replaces the node with what `write(nodes, inputs)` gives.
template <class Write>
bool rewrite(Rewriter& rewriter, const Node& node, const Write& write) {
  Graph parts;
  std::vector<ValueId> inputs;
  for (const ValueId value : node.inputs)
    inputs.push_back(parts.add_input("", rewriter.type(value).element, rewriter.shape(value)));
  NodeWriter nodes(parts, "");
  parts.add_output("", nodes.reshape(write(nodes, inputs), rewriter.shape(node.outputs[0])));
  return place_parts(rewriter, node, parts);
}

/// Each round doubles how far back every element has summed.
ValueId running_sum(NodeWriter& nodes, const CumSum& op, ValueId data, int axis) {
  const std::int64_t length = nodes.shape(data)[axis];
  const auto shifted = [&](ValueId value, std::int64_t distance) {
    const std::int64_t start = op.reverse ? distance : 0;
    const ValueId padded = nodes.node(
        Pad(), {value, nodes.integers({distance - start, start}), kNoValue, nodes.integers({axis})});
    return nodes.slice(padded, axis, start, start + length);
  };
  ValueId sums = op.exclusive ? shifted(data, 1) : data;
  for (std::int64_t reach = 1; reach < length; reach *= 2) sums = nodes.add(sums, shifted(sums, reach));
  return sums;
}

ValueId gather_blocks(NodeWriter& nodes, const GatherND& op, Inputs inputs) {
  const Shape shape = nodes.shape(inputs[0]);
  const std::int64_t depth = nodes.width(inputs[1]);
  const Lanes blocks(shape, op.batch_axes, op.batch_axes + depth - 1);
  const ValueId rows = nodes.reshape(inputs[1], {blocks.outer, -1, depth});
  std::int64_t stride = blocks.length;
  const auto multiples = [&](std::int64_t count) {
    return nodes.integers(strided_offsets({count}, {stride})[0]);
  };
  ValueId offsets = nodes.reshape(multiples(blocks.outer), {-1, 1, 1});
  for (std::int64_t axis = 0; axis < depth; ++axis) {
    const std::int64_t size = shape[op.batch_axes + axis];
    stride /= size;
    // Looking a coordinate up checks its range, and counts a negative one from the end.
    offsets =
        nodes.add(offsets, nodes.node(Gather(), {multiples(size), nodes.columns(rows, axis, axis + 1)}));
  }
  return nodes.node(Gather(), {nodes.reshape(inputs[0], {-1, blocks.inner}), offsets});
}

Tensor numbered(const Shape& shape, std::int64_t first) {
  Tensor tensor(DataType::int32, shape);
  for (std::int32_t& value : tensor.values<std::int32_t>()) value = first++;
  return tensor;
}

/// The data with positions [start, end) along an axis replaced by the updates, in their order.
ValueId splice(NodeWriter& nodes, ValueId data, ValueId updates, int axis, std::int64_t start,
               std::int64_t end) {
  Shape shape = nodes.shape(data);
  const std::int64_t length = std::exchange(shape[axis], end - start);
  std::vector parts{nodes.reshape(updates, shape)};
  if (start > 0) parts.insert(parts.begin(), nodes.slice(data, axis, 0, start));
  if (end < length) parts.push_back(nodes.slice(data, axis, end, length));
  return nodes.concat(parts, axis);
}

/// `sources` says where each result comes from, counting through the data and then the updates.
ValueId overwrite(NodeWriter& nodes, ValueId data, ValueId updates, const Tensor& sources) {
  const std::span<const std::int32_t> from = sources.values<std::int32_t>();
  const std::int64_t size = sources.size();
  const std::int64_t count = element_count(nodes.shape(updates));
  const std::int64_t first = std::ranges::find(from, size) - from.begin();
  // Exporters write an assignment to a slice as a scatter.
  for (int axis = 0; axis < std::ssize(sources.shape()); ++axis) {
    const Lanes lanes(sources.shape(), axis);
    const std::int64_t run = count / lanes.outer;
    bool is_slice =
        count % lanes.count() == 0 && first % lanes.inner == 0 && first + run <= lanes.length * lanes.inner;
    for (std::int64_t update = 0; is_slice && update < count; ++update)
      is_slice = from[update / run * lanes.length * lanes.inner + first + update % run] == size + update;
    if (is_slice) return splice(nodes, data, updates, axis, first / lanes.inner, (first + run) / lanes.inner);
  }
  return nodes.node(Gather(), {nodes.concat({nodes.reshape(data, {-1}), nodes.reshape(updates, {-1})}, 0),
                               nodes.constant(sources)});
}

template <class Scatter>
bool lower_scatter(Rewriter& rewriter, const Node& node, const Scatter& op) {
  // Beyond this, the table of sources would outweigh a model's weights.
  constexpr std::int64_t kMostElements = 1 << 25;
  const Tensor indices = rewriter.constant(node.inputs[1]);
  const TensorType data = rewriter.type(node.inputs[0]);
  const TensorType updates = rewriter.type(node.inputs[2]);
  if (updates.size() == 0) return rewriter.replace(node, node.inputs[0]);
  if (op.mode != ScatterMode::replace || !indices || data.size() + updates.size() > kMostElements)
    return false;
  const std::array numbers{numbered(data.shape, 0), indices, numbered(updates.shape, data.size())};
  const Tensor sources = with_subject(node.label(), [&] { return op.evaluate(numbers)[0]; });
  return rewrite(rewriter, node, [&](NodeWriter& nodes, Inputs inputs) {
    return overwrite(nodes, inputs[0], inputs[2], sources);
  });
}

}  // namespace

bool lower_indexing(Rewriter& rewriter, const Node& node) {
  if (node.input(0) == kNoValue || rewriter.type(node.inputs[0]).size() == 0) return false;
  if (const auto* op = node.as<ScatterND>()) return lower_scatter(rewriter, node, *op);
  if (const auto* op = node.as<ScatterElements>()) return lower_scatter(rewriter, node, *op);
  if (const auto* op = node.as<GatherND>()) {
    return rewriter.type(node.inputs[1]).size() > 0 &&
           rewrite(rewriter, node,
                   [&](NodeWriter& nodes, Inputs inputs) { return gather_blocks(nodes, *op, inputs); });
  }
  const auto* op = node.as<CumSum>();
  const TensorType data = rewriter.type(node.inputs[0]);
  if (op == nullptr || !rewriter.constant(node.inputs[1]) || data.element == DataType::boolean) return false;
  const int axis = normalize_axis(to_integers(rewriter.constant(node.inputs[1]))[0], data.rank());
  return rewrite(rewriter, node,
                 [&](NodeWriter& nodes, Inputs inputs) { return running_sum(nodes, *op, inputs[0], axis); });
}

}  // namespace boxkiln::passes
