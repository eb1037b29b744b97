#include <cmath>

#include "base/convert.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/gather.h"
#include "graph/ops/selection.h"
#include "passes/rules.h"

namespace boxkiln::passes {
namespace {

constexpr std::int64_t kShortestSplit = std::int64_t{1} << 16;
constexpr std::int64_t kFewestParts = 4;
/// More rows than this keep a device busy as they are.
constexpr std::int64_t kMostRows = 16;

}  // namespace

bool split_long_top_k(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<TopK>();
  if (op == nullptr) return false;
  const TensorType input = rewriter.type(node.inputs[0]);
  const int axis = normalize_axis(op->axis, input.shape.size());
  const std::int64_t length = input.shape[axis];
  const std::int64_t k = to_integers(rewriter.constant(node.inputs[1])).at(0);
  if (input.element != DataType::float32 || !op->largest || axis + 1 != input.rank() || k == 0 ||
      length < kShortestSplit)
    return false;
  const std::int64_t rows = input.size() / length;
  // Both rounds then have rows of about one length.
  const auto parts = static_cast<std::int64_t>(std::sqrt(length / k));
  if (rows > kMostRows || parts < kFewestParts) return false;

  // The lower position wins a tie in both rounds, so padding is never chosen and the order is unchanged.
  const std::int64_t part_length = ceil_div(length, parts);
  const std::string& name = node.name;
  const ValueId padded = rewriter.add(name + "/pad", Pad(),
                                      {rewriter.reshape(name, node.inputs[0], {rows, length}),
                                       rewriter.add_integers(name, {0, 0, 0, parts * part_length - length}),
                                       rewriter.add_constant(name, make_tensor<float>({}, {-INFINITY}))});
  const auto top_k = [&](const std::string& round, ValueId data, const Shape& shape) {
    return rewriter.add_node(round, std::make_shared<TopK>(),
                             {rewriter.reshape(name, data, shape), node.inputs[1]}, 2);
  };
  const std::vector<ValueId> heats = top_k(name + "/parts", padded, {rows, parts, part_length});
  const std::vector<ValueId> best = top_k(name, heats[0], {rows, parts * k});

  Shape starts;
  for (std::int64_t part = 0; part < parts; ++part) starts.push_back(part * part_length);
  const ValueId in_row =
      rewriter.add(name + "/positions", Pointwise(Function::add),
                   {heats[1], rewriter.add_constant(name, make_tensor({parts, 1}, starts))});
  GatherElements pick;
  pick.axis = 1;
  const ValueId positions =
      rewriter.add(name + "/pick", pick, {rewriter.reshape(name, in_row, {rows, parts * k}), best[1]});
  Shape shape = input.shape;
  shape[axis] = k;
  if (node.outputs.size() > 1) rewriter.replace(node.outputs[1], rewriter.reshape(name, positions, shape));
  return rewriter.replace(node, rewriter.reshape(name, best[0], shape));
}

}  // namespace boxkiln::passes
