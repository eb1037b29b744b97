#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/ops/levels.h"

namespace boxkiln {

/// How a tensor that a layer reads becomes levels.
struct TensorScales {
  Levels levels;
  std::vector<float> steps;  ///< One, or one for each channel.

  bool operator==(const TensorScales&) const = default;
};

/// What a layer needs to run in INT8, besides its float weights.
struct LayerScales {
  TensorScales data;
  /// Each channel's mean, from which the bias makes up for the rounding of the weights. Empty if not known.
  std::vector<float> means;
  /// With one step, for what is added to the layer's result.
  std::optional<TensorScales> residual;

  bool operator==(const LayerScales&) const = default;
};

/// The layers that run in INT8, by the names of the model's own nodes. Those outlast fusing and re-batching,
/// and what such a node reads is the same whatever the shapes, the device or the passes.
struct ScaleTable {
  std::map<std::string, LayerScales> layers;

  bool operator==(const ScaleTable&) const = default;
};

}  // namespace boxkiln
