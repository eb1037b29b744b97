#include "engine/kept_in_fp32.h"

#include "engine/compile.h"
#include "engine/engine_file.h"

namespace boxkiln {

std::map<Hazard, std::vector<std::string>> kept_in_fp32(const EngineState& engine,
                                                        std::span<const Shape> shapes) {
  const EngineSettings& settings = engine.contents().settings;
  const LoweredGraph lowered = lower_graph(engine.graph_for(shapes), shapes, settings.kept, &settings.scales);
  const Fp16Safety safety(lowered.graph, lowered.kept);
  std::map<Hazard, std::vector<std::string>> kept;
  for (const Node& node : lowered.graph.nodes) {
    if (const Hazard hazard = safety.hazard_of(node); hazard != Hazard::none)
      kept[hazard].push_back(node.name);
  }
  return kept;
}

}  // namespace boxkiln
