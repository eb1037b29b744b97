#pragma once

#include "graph/graph.h"
#include "graph/ops/levels.h"

namespace boxkiln::passes {

/// The real numbers that a tensor's levels stand for.
struct Grid {
  Levels levels;
  /// Has the tensor's rank and broadcasts to it. NaN where any step would do.
  Tensor steps;

  bool operator==(const Grid& other) const;
  bool has_one_step() const { return steps.size() == 1; }
  /// Whether there is one step, or one for each position on this axis.
  bool varies_only_along(int axis) const { return has_one_step() || steps.shape()[axis] == steps.size(); }
};

/// That of a Quantize or Dequantize, settled. None for another node.
std::optional<Grid> grid_of(const Graph& graph, const Node* node);
/// With no NaN, and with size 1 on every axis along which the steps are equal.
Grid settled(Grid grid);
/// One that serves for both, if there is any.
std::optional<Grid> merged(const Grid& a, const Grid& b);

/// Whether the node is a Dense or a 2-D Conv, with constant weights and bias.
bool can_take_levels(const Graph& graph, const Node& node);
/// Whether it is such a layer, and could take in a Quantize to this grid.
bool can_write_levels(const Graph& graph, const Node& node, const Grid& grid);

/// Whether a typed node only moves or picks elements, or pads floats with zero or levels with a constant.
bool commutes_with_rounding(const Graph& graph, const Node& node);
/// How many of such a node's inputs are data; they come first.
std::size_t data_inputs_of(const Node& node);
/// The grid on which an input of such a node must lie for its output to lie on `grid`, if there is any.
std::optional<Grid> grid_before(const Graph& graph, const Node& node, std::size_t input, Grid grid);

}  // namespace boxkiln::passes
