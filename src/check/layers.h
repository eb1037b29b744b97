#pragma once

#include <functional>

#include "check/compare_tensors.h"
#include "check/reference_model.h"

namespace boxkiln {

struct LayerComparison {
  TensorOrigin origin;
  TensorComparison tensor;
};

struct LayerReport {
  /// In the order of running, up to the first that differs.
  std::vector<LayerComparison> compared;
  /// Rankings, tests and roundings that came out otherwise from inputs that agree, as near ties do. What
  /// follows them was given the reference's choice.
  std::vector<LayerComparison> choices;
  /// Outside the tolerance, but by an error that their inputs had already.
  std::vector<LayerComparison> drifting;
  /// The first whose error is its own. If there is none and an output is wrong, the first that drifts.
  std::optional<LayerComparison> first;
  /// `first` agrees while the tensors before it are read too, which keeps their nodes from being fused.
  bool only_when_fused = false;
};

struct LayerSearch {
  /// The tensors that `reference` can give, by name.
  TensorOrigins origins;
  std::function<std::vector<Tensor>(const std::vector<std::string>& names)> reference;
  /// Runs a graph that is the engine's, but for its outputs and the choices made for it.
  std::function<std::vector<Tensor>(const Graph&)> engine;
  TensorTolerance tolerance;
  /// Outputs on which the whole engine is known to be wrong.
  std::vector<std::string> wrong_outputs;
  /// About this much of each side's tensors is held at a time.
  std::size_t bytes_at_once = std::size_t{256} << 20;
};

/// Looks for the first tensor of the engine's graph that differs from the reference's.
LayerReport compare_layers(const Graph& graph, std::span<const Shape> input_shapes,
                           const LayerSearch& search);

}  // namespace boxkiln
