#include "base/convert.h"
#include "graph/ops/gather.h"
#include "graph/ops/reshape.h"
#include "passes/rules.h"

namespace boxkiln::passes {
namespace {

ValueId slice_axis(Rewriter& rewriter, const std::string& name, ValueId data, int axis, Slice::Range range) {
  std::vector<Slice::Range> ranges;
  for (const std::int64_t size : rewriter.shape(data)) ranges.push_back({0, 1, size});
  ranges[axis] = range;
  return rewriter.slice(name, data, ranges);
}

bool lower_split(Rewriter& rewriter, const Node& node, const Split& op) {
  const Inferred parts = op.infer(rewriter.graph().operands(node));
  if (!parts) return false;
  const int axis = normalize_axis(op.axis, rewriter.shape(node.inputs[0]).size());
  std::int64_t start = 0;
  for (std::size_t index = 0; index < node.outputs.size(); ++index) {
    const TensorType& part = (*parts)[index];
    const std::string name = text("{}/{}", node.name, index);
    if (node.outputs[index] != kNoValue) {
      rewriter.replace(node.outputs[index],
                       part.size() == 0
                           ? rewriter.add_constant(name, Tensor(part.element, part.shape))
                           : slice_axis(rewriter, name, node.inputs[0], axis, {start, 1, part.shape[axis]}));
    }
    start += part.shape[axis];
  }
  return true;
}

std::optional<Slice::Range> as_range(std::vector<std::int64_t> indices, std::int64_t size) {
  for (std::int64_t& index : indices) {
    if (index < -size || index >= size) return std::nullopt;
    if (index < 0) index += size;
  }
  const Slice::Range range{indices[0], indices.size() > 1 ? indices[1] - indices[0] : 1, std::ssize(indices)};
  for (std::int64_t position = 0; position < range.count; ++position) {
    if (range.step <= 0 || indices[position] != range.start + position * range.step) return std::nullopt;
  }
  return range;
}

bool lower_gather(Rewriter& rewriter, const Node& node, const Gather& op) {
  const Tensor indices = rewriter.constant(node.inputs[1]);
  if (indices.size() == 0) return false;
  const Shape shape = rewriter.shape(node.inputs[0]);
  const int axis = normalize_axis(op.axis, shape.size());
  const auto range = as_range(to_integers(indices), shape[axis]);
  if (!range) return false;
  const ValueId part = slice_axis(rewriter, node.name, node.inputs[0], axis, *range);
  return rewriter.replace(node,
                          rewriter.reshape(node.name + "/shape", part, rewriter.shape(node.outputs[0])));
}

}  // namespace

bool lower_movement(Rewriter& rewriter, const Node& node) {
  if (const auto* op = node.as<Split>()) return lower_split(rewriter, node, *op);
  if (const auto* op = node.as<Gather>()) return lower_gather(rewriter, node, *op);
  if (!node.as<Squeeze>() && !node.as<Unsqueeze>() && !node.as<Flatten>()) return false;
  return rewriter.replace(node, rewriter.reshape(node.name, node.inputs[0], rewriter.shape(node.outputs[0])));
}

}  // namespace boxkiln::passes
