#pragma once

#include "graph/graph.h"

namespace boxkiln {

/// Makes a fused graph that holds Quantize and Dequantize run on 8-bit levels, with the same results: layers
/// read and write levels themselves, and what only moves elements between them moves levels. Nodes keep their
/// names. `optimize` ends with this.
void lower_levels(Graph& graph);

}  // namespace boxkiln
