#include "recipe/outputs.h"

#include <algorithm>

#include "base/convert.h"
#include "base/lower_case.h"
#include "graph/ops/batched_nms.h"
#include "graph/ops/reduce.h"
#include "graph/ops/reshape.h"
#include "graph/ops/selection.h"
#include "graph/ops/ssd.h"

namespace boxkiln {
namespace {

bool subtracts_from_a_grid(const Graph& graph, const Node& node) {
  const Tensor points = computes(node, Function::sub) ? constant_behind(graph, node.inputs[0]) : Tensor();
  return std::ranges::count_if(points.shape(), [](std::int64_t size) { return size > 1; }) > 1;
}

NetworkOutput trace(const Graph& graph, const Port& port) {
  NetworkOutput output{port.name, port.value, port.element, {}, port.declared.value_or(Shape())};
  if (const auto& type = graph.values[port.value].type) {
    output.element = type->element;
    output.shape = output.outline = type->shape;
  }
  for (const Node* node : tail_of(graph, {&port.value, 1})) {
    output.has_layer |= is_layer(*node);
    output.has_exp |= computes(*node, Function::exp);
    output.has_squashing |= squashes(*node);
    output.has_product |= computes(*node, Function::mul);
    output.has_distances |= subtracts_from_a_grid(graph, *node);
    output.has_selection |= filters(*node) || node->as<TopK>() != nullptr || node->as<ArgReduce>() != nullptr;
  }
  return output;
}

/// The size of an axis of a value that has three; 0 for any other value.
std::int64_t size_along(const Graph& graph, ValueId value, int axis) {
  const auto& type = graph.values[value].type;
  return type && type->rank() == 3 ? type->shape[axis] : 0;
}

}  // namespace

void NetworkOutput::require_probabilities() const {
  if (is_raw()) fail_input("output '{}' has been through no sigmoid or softmax", name);
}

void NetworkOutput::require_logits() const {
  if (has_squashing) fail_input("output '{}' has been through a sigmoid or softmax already", name);
}

bool NetworkOutput::mentions(std::string_view word) const {
  return lower_case(name).find(word) != std::string::npos;
}

NetworkOutputs::NetworkOutputs(const Graph& graph) : graph_(graph) {
  for (const Port& port : graph.outputs) rest_.push_back(trace(graph, port));
}

NetworkOutput NetworkOutputs::take(std::string_view role, const Test& test, std::string_view hint) {
  const auto passing = std::ranges::count_if(rest_, test);
  if (passing == 0) fail_input("no output holds {}", role);
  const std::vector<NetworkOutput> found = take_all(
      [&](const NetworkOutput& output) { return test(output) && (passing == 1 || output.mentions(hint)); });
  if (found.size() != 1) fail_input("{} outputs could hold {}", passing, role);
  return found[0];
}

std::vector<NetworkOutput> NetworkOutputs::take_all(const Test& test) {
  std::vector<NetworkOutput> found;
  std::ranges::copy_if(rest_, std::back_inserter(found), test);
  std::erase_if(rest_, test);
  return found;
}

std::string describe_outputs(const Graph& graph) {
  std::vector<std::string> parts;
  for (const Port& port : graph.outputs) {
    const auto& type = graph.values[port.value].type;
    parts.push_back(text("'{}' ({})", port.name, type ? to_string(*type) : "of varying size"));
  }
  return join(parts);
}

std::string outputs_behind(const Graph& graph, ValueId value) {
  std::vector<bool> feeds(graph.values.size(), false);
  feeds[value] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](ValueId it) { return it != kNoValue && feeds[it] && !graph.is_output(it); };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const ValueId input : node->inputs) {
      if (input != kNoValue) feeds[input] = true;
    }
  }
  std::vector<std::string> names;
  for (const Port& port : graph.outputs) {
    if (feeds[port.value]) names.push_back(port.name);
  }
  return text("'{}'", join(names, "', '"));
}

std::int64_t classes_selected_from(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (const auto* op = node.as<DetectionOutput>()) return op->classes;
    if (!node.as<BatchedNms>() && !node.as<EfficientNms>()) continue;
    if (const auto& scores = graph.values[node.inputs[1]].type) return scores->shape[2];
  }
  const auto is_nms = [](const Node& node) { return node.as<NonMaxSuppression>() != nullptr; };
  if (std::ranges::count_if(graph.nodes, is_nms) == 1) {
    return size_along(graph, std::ranges::find_if(graph.nodes, is_nms)->inputs[1], 1);
  }
  // The best of all pairs of a query and a class: a TopK of flattened scores.
  for (const Node& node : graph.nodes) {
    if (node.as<TopK>() == nullptr || !graph.is_output(node.outputs[0])) continue;
    const std::vector<const Node*> tail = tail_of(graph, std::span(node.inputs).first(1));
    if (!tail.empty() && (tail[0]->as<Flatten>() || tail[0]->as<Reshape>()))
      return size_along(graph, tail[0]->inputs[0], 2);
  }
  return 0;
}

std::optional<float> score_floor_of(const Graph& graph) {
  constexpr int kScoreThreshold = 4;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (const auto* op = node->as<Composite>(); op != nullptr && op->score_floor()) return op->score_floor();
    if (node->as<NonMaxSuppression>() == nullptr) continue;
    const Tensor* threshold = graph.constant(node->input(kScoreThreshold));
    if (threshold == nullptr || threshold->size() != 1) break;
    return to_floats(*threshold)[0];
  }
  return std::nullopt;
}

}  // namespace boxkiln
