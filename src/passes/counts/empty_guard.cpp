#include "base/convert.h"
#include "graph/ops/control_flow.h"
#include "graph/ops/gather.h"
#include "graph/ops/reshape.h"
#include "graph/ops/selection.h"
#include "passes/counts/sizes.h"
#include "passes/patterns.h"
#include "passes/place_parts.h"

namespace boxkiln::passes::counts {
namespace {

bool gives_an_empty_list(const Graph& body) {
  const Tensor* result = body.outputs.size() == 1 ? body.constant(body.outputs[0].value) : nullptr;
  return result != nullptr && type_of(*result) == TensorType{DataType::int64, {0}};
}

/// The input of the If that holds the scores, if the body gives a column of a NonMaxSuppression's result.
ValueId suppressed_scores(const Node& choice, const Graph& body) {
  const Uses uses(body);
  const auto producer = [&](ValueId value) {
    return uses.producer[value] < 0 ? nullptr : &body.nodes[uses.producer[value]];
  };
  const Node* node = producer(body.outputs[0].value);
  for (const std::string_view kind : {"Squeeze", "Gather"}) {
    if (node == nullptr || node->op->kind() != kind) return kNoValue;
    node = producer(node->inputs[0]);
  }
  if (node == nullptr || node->as<NonMaxSuppression>() == nullptr) return kNoValue;
  ValueId scores = node->inputs[1];
  while ((node = producer(scores)) != nullptr) {
    if (node->as<Unsqueeze>() == nullptr && !computes(*node, Function::cast) &&
        !computes(*node, Function::identity))
      return kNoValue;
    scores = node->inputs[0];
  }
  for (std::size_t port = 0; port < body.inputs.size(); ++port) {
    if (body.inputs[port].value == scores)
      return choice.inputs[choice.inputs.size() - body.inputs.size() + port];
  }
  return kNoValue;
}

}  // namespace

bool drop_empty_guard(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<If>();
  if (op == nullptr || !gives_an_empty_list(op->bodies[0])) return false;
  const std::optional<Size> test = size_of(rewriter, node.inputs[0]);
  const std::optional<Rows> scores = rows_of(rewriter, suppressed_scores(node, op->bodies[1]));
  if (!test || !scores || test->form != Size::Form::is_zero || test->flags != scores->flags) return false;

  const Tensor is_empty(DataType::boolean, {});
  const TensorType flag = type_of(is_empty);
  std::vector<Operand> operands{{&flag, &is_empty}};
  for (std::size_t index = 1; index < node.inputs.size(); ++index) {
    const Value& value = rewriter.graph().values[node.inputs[index]];
    operands.push_back({value.type ? &*value.type : nullptr, value.constant ? &value.constant : nullptr});
  }
  const std::optional<Graph> parts = op->flattened(operands);
  return parts && place_parts(rewriter, node, *parts);
}

}  // namespace boxkiln::passes::counts
