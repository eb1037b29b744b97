#include "engine/kept_in_fp32.h"

#include "engine/engine_file.h"
#include "passes/passes.h"

namespace boxkiln {

std::map<Hazard, std::vector<std::string>> kept_in_fp32(const EngineState& engine,
                                                        std::span<const Shape> shapes) {
  const Graph graph = engine.graph_for(shapes);
  const Graph optimized = optimize(graph, shapes);
  const Fp16Safety safety(optimized, after_passes(engine.contents().settings.kept, graph, optimized));
  std::map<Hazard, std::vector<std::string>> kept;
  for (const Node& node : optimized.nodes) {
    if (const Hazard hazard = safety.hazard_of(node); hazard != Hazard::none)
      kept[hazard].push_back(node.name);
  }
  return kept;
}

}  // namespace boxkiln
