#pragma once

#include "graph/graph.h"

namespace boxkiln {

/// Appends the nodes of `body`, with `scope` before their names, and returns what stands for its outputs.
/// Results that constants and shapes decide become constants, and control flow that they decide is flattened.
std::vector<ValueId> inline_graph(Graph& graph, const Graph& body, std::span<const ValueId> inputs,
                                  const std::string& scope);

/// Empty unless the node is control flow whose course is known already.
std::optional<Graph> flattened(const Graph& graph, const Node& node);

/// The node's results, if its inputs are constants, or if it reads only a shape and that is known.
std::optional<std::vector<Tensor>> known_results(const Graph& graph, const Node& node);

}  // namespace boxkiln
