#include "detect/network.h"

#include "engine/batching.h"
#include "engine/engine_file.h"
#include "passes/rules.h"

namespace boxkiln {

Graph typed_network(const EngineState& engine, std::span<const Shape> shapes) {
  engine.check_shapes(shapes);
  Graph graph = engine.graph_for(shapes);
  type_inputs(graph, shapes);
  with_subject(engine.name(), [&] { passes::Rewriter::sweep(graph, passes::fold_constants); });
  return graph;
}

bool avoids_compiling(const EngineState& engine) {
  return engine.contents().settings.tactics == Tactics::own && !engine.device().plan_key.empty();
}

NetworkFeed feed_for(const EngineState& engine, const Recipe& recipe) {
  return fitting(engine, recipe, [&] { return NetworkFeed(spec_of(recipe), engine.inputs()); });
}

}  // namespace boxkiln
