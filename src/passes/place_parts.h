#pragma once

#include "passes/rewriter.h"

namespace boxkiln::passes {

/// Replaces a node with a graph that has a port for each input that the node is given. Returns true.
bool place_parts(Rewriter& rewriter, const Node& node, const Graph& parts);

}  // namespace boxkiln::passes
