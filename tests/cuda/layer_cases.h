#pragma once

#include <functional>
#include <string>

#include "support/sketch.h"

namespace boxkiln::testing {

/// A graph with one step named "layer", for which many tactics compete.
struct LayerCase {
  std::string name;
  std::function<void(Sketch&)> write;
};

const std::vector<LayerCase>& layer_cases();
/// Depthwise layers with their neighbours, of which "layer" is the last.
const std::vector<LayerCase>& fusion_cases();

}  // namespace boxkiln::testing
