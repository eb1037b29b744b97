#include "backend/cuda/plan/peaks.h"

#include <algorithm>

#include "graph/ops/reduce.h"

namespace boxkiln::cuda {

Graph merge_peaks(Graph graph) {
  for (auto node = graph.nodes.begin(); node != graph.nodes.end(); ++node) {
    const auto* op = node->as<ArgReduce>();
    if (op == nullptr || !op->largest || graph.type(node->outputs[0]).size() == 0) continue;
    const std::vector axes{normalize_axis(op->axis, graph.type(node->inputs[0]).rank())};
    const auto maximum = std::ranges::find_if(graph.nodes, [&](const Node& other) {
      const auto* reduce = other.as<Reduce>();
      return reduce != nullptr && reduce->mode == Reduce::Mode::max && other.inputs[0] == node->inputs[0] &&
             reduce->resolve(graph.operands(other)) == axes;
    });
    if (maximum == graph.nodes.end()) continue;
    node->outputs.push_back(maximum->outputs[0]);
    *maximum = *node;
    std::max(node, maximum)->op = nullptr;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
  return graph;
}

}  // namespace boxkiln::cuda
