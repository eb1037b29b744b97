#include "recipe/fault_watch.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "graph/node_writer.h"
#include "graph/ops/reduce.h"
#include "graph/ops/selection.h"
#include "recipe/tail.h"

namespace boxkiln {
namespace {

/// Enough to spread a long sum over a device, and few enough for the host to read at once.
constexpr std::int64_t kMostSums = 256;

bool compares(const Node& node) {
  return std::ranges::any_of(
      std::array{Function::less, Function::less_equal, Function::greater, Function::greater_equal},
      [&](Function function) { return computes(node, function); });
}

bool drops_nan(const Node* node) {
  return compares(*node) || filters(*node);
}

/// Suppression's boxes are not scores: those that it keeps are checked with the detections.
bool may_hold_scores(const Graph& graph, const Node& node, std::size_t input) {
  const ValueId value = node.inputs[input];
  if (value == kNoValue || graph.constant(value) != nullptr) return false;
  const auto& type = graph.values[value].type;
  if (type && (!is_floating(type->element) || type->size() == 0)) return false;
  if (node.as<NonMaxSuppression>() != nullptr) return input == 1;
  return compares(node) || (type && (input > 0 || type->rank() == 0 || type->shape.back() != 4));
}

/// Steps back over nodes that only pick from a tensor. Many tests of one tensor's parts then need one watch.
ValueId origin_of(const Graph& graph, const Uses& uses, ValueId value) {
  constexpr std::array<std::string_view, 7> kPickers{"Reshape", "Flatten", "Squeeze", "Unsqueeze",
                                                     "Gather",  "Slice",   "Split"};
  while (uses.producer[value] >= 0) {
    const Node& node = graph.nodes[uses.producer[value]];
    if (std::ranges::count(kPickers, node.op->kind()) == 0) break;
    value = node.inputs[0];
  }
  return value;
}

/// [batch, n] if the value has a part for each picture, and otherwise [1, n].
ValueId partial_sums(NodeWriter& nodes, ValueId value, std::int64_t batch) {
  const Shape shape = nodes.shape(value);
  const std::int64_t parts = !shape.empty() && shape[0] == batch ? batch : 1;
  const std::int64_t count = element_count(shape) / parts;
  std::int64_t sums = std::clamp<std::int64_t>(count / kMostSums, 1, kMostSums);
  while (count % sums != 0) --sums;
  return nodes.sum(nodes.reshape(value, {parts, sums, count / sums}));
}

}  // namespace

FaultWatch::FaultWatch(const Graph& network) {
  std::vector<ValueId> outputs;
  std::vector<std::string> names;
  for (const Port& port : network.outputs) {
    outputs.push_back(port.value);
    names.push_back(port.name);
  }
  outputs_ = join(names, "', '");
  const std::vector<const Node*> tail = tail_of(network, outputs);
  if (std::ranges::none_of(tail, [](const Node* node) { return filters(*node); })) return;
  const Uses uses(network);
  std::vector<bool> seen(network.values.size(), false);
  for (const Node* node : tail) {
    for (std::size_t input = 0; input < node->inputs.size() && drops_nan(node); ++input) {
      if (!may_hold_scores(network, *node, input)) continue;
      const ValueId value = origin_of(network, uses, node->inputs[input]);
      if (seen[value] || uses.producer[value] < 0) continue;
      seen[value] = true;
      // What has been through one filter is watched there.
      if (std::ranges::none_of(tail_of(network, {&value, 1}), drops_nan))
        watched_.push_back({value, network.values[value].name});
    }
  }
}

void FaultWatch::append_sums(Graph& graph, std::int64_t batch) const {
  NodeWriter nodes(graph);
  for (const auto& [value, name] : watched_) {
    const ValueId floats = nodes.cast(value);
    const ValueId sums = graph.values[floats].type ? partial_sums(nodes, floats, batch)
                                                   : nodes.reshape(nodes.node(Reduce(), {floats}), {1, 1});
    graph.outputs.push_back({text("recipe/watch_{}", graph.outputs.size()), sums, DataType::float32});
  }
}

void FaultWatch::check(Tensors outputs, std::int64_t slot, std::int64_t batch) const {
  for (std::size_t index = 0; index < watched_.size(); ++index) {
    const Tensor& sums = outputs.last(watched_.size())[index];
    std::span<const float> own = sums.values<float>();
    if (sums.shape()[0] == batch) own = own.subspan(slot * (own.size() / batch), own.size() / batch);
    if (std::ranges::none_of(own, [](float sum) { return std::isnan(sum); })) continue;
    fail_input("tensor '{}', from which the model selects its output '{}', holds NaN; {}",
               watched_[index].name, outputs_, kFaultAdvice);
  }
}

}  // namespace boxkiln
