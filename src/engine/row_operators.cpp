#include "engine/row_operators.h"

#include <algorithm>
#include <array>

#include "boxkiln/error.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/normalize.h"
#include "graph/ops/roi_align.h"

namespace boxkiln {
namespace {

constexpr std::int64_t kFewestHeavyWeights = 1024;

using Kinds = std::initializer_list<std::string_view>;
const Kinds kLayers{"Conv", "ConvTranspose", "Gemm", "MatMul"};
/// With constant settings, these mix rows only if they change their number, or normalise across them.
const Kinds kLight{"BatchNorm", "DequantizeLinear", "Flatten",  "LayerNorm", "Pointwise",
                   "Pool",      "QuantizeLinear",   "Reduce",   "Reshape",   "Softmax",
                   "Squeeze",   "Transpose",        "Unsqueeze"};

bool is_among(const Kinds& kinds, const Node& node) {
  return std::ranges::count(kinds, node.op->kind()) > 0;
}

bool normalises_across_rows(const Graph& graph, const Node& node) {
  const auto is_first = [&](std::int64_t axis) {
    return normalize_axis(axis, graph.shape(node.inputs[0]).size()) == 0;
  };
  if (const auto* op = node.as<Softmax>()) return is_first(op->axis);
  if (const auto* op = node.as<LayerNorm>()) return is_first(op->axis);
  return false;
}

/// The node's output has as many rows as `counted`.
bool keeps_count(Graph& graph, const Node& node, ValueId counted) {
  try {
    if (!graph.infer(node)) return false;
  } catch (const Error&) {
    return false;  // The host reports it, if the true count fails too.
  }
  const Shape& shape = graph.shape(node.outputs[0]);
  return !shape.empty() && shape[0] == graph.shape(counted)[0] && !normalises_across_rows(graph, node);
}

}  // namespace

bool reads_rows(const Node& node, std::size_t input) {
  if (node.as<RoiAlign>() != nullptr) return !RoiAlign::is_map(input);
  return input == 0 || node.as<Pointwise>() != nullptr;
}

bool works_on_rows(const Graph& graph, const Node& node) {
  if (node.outputs.size() != 1 || node.outputs[0] == kNoValue || graph.values[node.outputs[0]].type)
    return false;
  const bool pools_boxes = node.as<RoiAlign>() != nullptr;
  if (!pools_boxes && !is_among(kLayers, node) && !is_among(kLight, node)) return false;
  if (node.as<Pointwise>() != nullptr) return true;
  for (std::size_t index = 0; index < node.inputs.size(); ++index) {
    if (node.inputs[index] == kNoValue) continue;
    const bool is_constant = graph.constant(node.inputs[index]) != nullptr;
    if (reads_rows(node, index) ? is_constant : !is_constant && !pools_boxes) return false;
  }
  return true;
}

bool is_heavy_on_rows(const Graph& graph, const Node& node) {
  if (!works_on_rows(graph, node)) return false;
  const Tensor* weights = is_among(kLayers, node) ? graph.constant(node.input(1)) : nullptr;
  return node.as<RoiAlign>() != nullptr || (weights != nullptr && weights->size() >= kFewestHeavyWeights);
}

std::vector<bool> inputs_with_rows(const Graph& graph) {
  std::vector<bool> has_rows(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (std::size_t index = 0; index < node.inputs.size(); ++index) {
      if (node.inputs[index] != kNoValue && reads_rows(node, index)) has_rows[node.inputs[index]] = true;
    }
  }
  std::vector<bool> result;
  for (const Port& port : graph.inputs) result.push_back(has_rows[port.value]);
  return result;
}

std::vector<bool> keep_rows_apart(const Graph& graph) {
  // One more row must change the count of the output's rows, and nothing else.
  std::array graphs{graph, graph};
  const std::vector<bool> has_rows = inputs_with_rows(graph);
  ValueId counted = kNoValue;
  for (std::size_t index = 0; index < has_rows.size(); ++index) {
    if (!has_rows[index]) continue;
    counted = graph.inputs[index].value;
    TensorType longer = graph.type(counted);
    ++longer.shape[0];
    graphs[1].values[counted].type = longer;
  }
  std::vector<bool> apart;
  for (const Node& node : graph.nodes) {
    const ValueId output = node.outputs[0];
    const auto row_of = [&](const Graph& typed) {
      return Shape(typed.shape(output).begin() + 1, typed.shape(output).end());
    };
    apart.push_back(keeps_count(graphs[0], node, counted) && keeps_count(graphs[1], node, counted) &&
                    row_of(graphs[0]) == row_of(graphs[1]));
    if (!apart.back()) graphs[0].values[output].type.reset();
  }
  return apart;
}

}  // namespace boxkiln
