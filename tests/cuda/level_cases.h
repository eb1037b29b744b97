#pragma once

#include "cuda/layer_cases.h"

namespace boxkiln::testing {

struct LevelCase : LayerCase {
  /// The largest error that rounding explains, as a share of the largest result.
  float tolerance = 0;
};

/// Layers with 8-bit tensors. The graphs are written as the passes would leave them.
const std::vector<LevelCase>& level_cases();

}  // namespace boxkiln::testing
