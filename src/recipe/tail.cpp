#include "recipe/tail.h"

#include <algorithm>

#include "graph/composite.h"
#include "graph/ops/convolution.h"
#include "graph/ops/linear_quantization.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/reshape.h"
#include "graph/ops/selection.h"

namespace boxkiln {
namespace {

/// The axis along which a typed concatenation joins; -1 for any other node.
int joining_axis(const Graph& graph, const Node& node) {
  const auto* op = node.as<Concat>();
  const auto& type = graph.values[node.outputs[0]].type;
  return op != nullptr && type ? normalize_axis(op->axis, type->rank()) : -1;
}

void list_parts(const Graph& graph, const Node& join, int axis, std::vector<Part>& parts) {
  for (const ValueId input : join.inputs) {
    const std::vector<const Node*> tail = tail_of(graph, {&input, 1});
    if (!tail.empty() && tail[0]->as<Concat>() != nullptr && joining_axis(graph, *tail[0]) == axis) {
      list_parts(graph, *tail[0], axis, parts);
    } else {
      parts.push_back({graph.shape(input)[axis],
                       std::ranges::any_of(tail, [](const Node* node) { return squashes(*node); })});
    }
  }
}

std::int64_t classes_of(const Graph& graph, const Node& squashing) {
  if (const auto& type = graph.values[squashing.inputs[0]].type) {
    const Shape& shape = type->shape;
    if (shape.size() == 3) return std::min(shape[1], shape[2]);
    return shape.size() == 2 ? shape[1] : 0;
  }
  // A second stage's rows depend on the data, but its last layer's bias does not.
  const std::vector<const Node*> tail = tail_of(graph, squashing.inputs);
  const Tensor* bias =
      tail.empty() || tail[0]->as<Gemm>() == nullptr ? nullptr : graph.constant(tail[0]->input(2));
  return bias != nullptr ? bias->size() : 0;
}

}  // namespace

bool is_layer(const Node& node) {
  return node.as<Conv>() || node.as<ConvTranspose>() || node.as<MatMul>() || node.as<Gemm>();
}

bool computes(const Node& node, Function function) {
  const auto* op = node.as<Pointwise>();
  return op != nullptr && op->function == function;
}

bool squashes(const Node& node) {
  return computes(node, Function::sigmoid) || node.as<Softmax>() != nullptr;
}

bool filters(const Node& node) {
  if (const auto* op = node.as<Composite>(); op != nullptr && op->score_floor()) return true;
  constexpr std::array<std::string_view, 6> kKinds{"NonMaxSuppression", "SoftNms", "NonZero",
                                                   "Compress",          "If",      "Loop"};
  return std::ranges::count(kKinds, node.op->kind()) > 0;
}

Tensor constant_behind(const Graph& graph, ValueId value) {
  if (const Tensor* constant = graph.constant(value)) return *constant;
  for (const Node& node : graph.nodes) {
    if (node.outputs[0] == value && node.as<DequantizeLinear>() && graph.constant(node.inputs[0]))
      return node.op->evaluate({graph.constant(node.inputs[0]), 1})[0];
  }
  return {};
}

std::vector<const Node*> tail_of(const Graph& graph, std::span<const ValueId> values) {
  std::vector<bool> feeds(graph.values.size(), false);
  for (const ValueId value : values) feeds[value] = true;
  std::vector<const Node*> tail;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](ValueId value) { return value != kNoValue && feeds[value]; };
    if (std::ranges::none_of(node->outputs, is_needed) || node->as<ShapeOf>() != nullptr) continue;
    if (!node->as<QuantizeLinear>() && !node->as<DequantizeLinear>()) tail.push_back(&*node);
    for (const ValueId value : node->inputs) {
      if (value != kNoValue && !is_layer(*node)) feeds[value] = true;
    }
  }
  return tail;
}

std::vector<Part> parts_of(const Graph& graph, ValueId value, std::int64_t width) {
  std::vector<Part> parts;
  for (const Node* node : tail_of(graph, {&value, 1})) {
    const int axis = node->as<Concat>() != nullptr ? joining_axis(graph, *node) : -1;
    if (axis < 0 || graph.shape(node->outputs[0])[axis] != width || node->inputs.size() < 2) continue;
    list_parts(graph, *node, axis, parts);
    break;
  }
  return parts;
}

std::int64_t classes_behind(const Graph& graph, ValueId value) {
  std::int64_t by_softmax = 0;
  std::int64_t by_sigmoid = 0;
  for (const Node* node : tail_of(graph, {&value, 1})) {
    if (!squashes(*node)) continue;
    std::int64_t& most = node->as<Softmax>() != nullptr ? by_softmax : by_sigmoid;
    most = std::max(most, classes_of(graph, *node));
  }
  // Beside a softmax, sigmoids score a first stage's proposals.
  return by_softmax > 0 ? by_softmax : by_sigmoid;
}

}  // namespace boxkiln
