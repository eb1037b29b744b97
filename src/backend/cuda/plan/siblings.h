#pragma once

#include "backend/fp16_safety.h"

namespace boxkiln::cuda {

/// Layers that differ only in their weights become one, of which their results are slices. That saves
/// launches and reads the input once.
Graph merge_sibling_layers(const Graph& graph, Precision precision, const KeptTensors& kept);

}  // namespace boxkiln::cuda
