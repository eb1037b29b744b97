#pragma once

#include "graph/graph.h"
#include "graph/ops/elementwise.h"

// What lies between a network's last layers and one of its values.
namespace boxkiln {

bool is_layer(const Node& node);
bool computes(const Node& node, Function function);
bool squashes(const Node& node);  ///< A sigmoid or a softmax.
/// Whether it drops candidates by their values: suppression, or listing those that passed a test.
bool filters(const Node& node);

/// A constant, even if the model holds it quantised; undefined for any other value.
Tensor constant_behind(const Graph& graph, ValueId value);

/// The nodes that lead to these values, last first, back to and including the nearest layers. Those that only
/// quantise or dequantise are left out.
std::vector<const Node*> tail_of(const Graph& graph, std::span<const ValueId> values);

/// One of the tensors that were joined along an axis.
struct Part {
  std::int64_t width = 0;
  bool squashed = false;
};

/// What the last concatenation in a value's tail that is this wide was made of. Empty if there is none.
std::vector<Part> parts_of(const Graph& graph, ValueId value, std::int64_t width);

/// How many classes the probabilities behind a value seem to have; 0 if that does not show. Only a hint.
std::int64_t classes_behind(const Graph& graph, ValueId value);

}  // namespace boxkiln
