#pragma once

#include "graph/graph.h"

namespace boxkiln::cuda {

/// Gives an ArgReduce the maximum of the same rows as a second output, in place of the Reduce that made it.
/// A detector wants both for its class scores, which are then read once and need not be written out.
Graph merge_peaks(Graph graph);

}  // namespace boxkiln::cuda
