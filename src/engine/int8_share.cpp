#include "engine/int8_share.h"

#include "base/fail.h"
#include "engine/compile.h"
#include "engine/engine_file.h"
#include "graph/ops/convolution.h"
#include "graph/ops/layer.h"
#include "graph/ops/linear_quantization.h"
#include "graph/ops/matmul.h"

namespace boxkiln {

double multiply_adds(const Graph& graph, const Node& node) {
  const bool spreads = node.as<ConvTranspose>() != nullptr;
  const bool has_filters = spreads || node.as<Conv>() != nullptr || node.as<Dense>() != nullptr;
  if ((!has_filters && node.as<MatMul>() == nullptr) || !graph.values[node.outputs[0]].type) return 0;
  const auto sums = static_cast<double>(graph.type(spreads ? node.inputs[0] : node.outputs[0]).size());
  const Shape& weights = graph.shape(node.inputs[1]);
  const std::int64_t terms = has_filters ? element_count(Shape(weights.begin() + 1, weights.end()))
                                         : graph.shape(node.inputs[0]).back();
  return sums * static_cast<double>(terms);
}

double int8_share(const EngineState& engine, std::span<const Shape> shapes) {
  const EngineSettings& settings = engine.contents().settings;
  if (settings.scales.layers.empty() && !carries_scales(engine.graph())) return 0;
  const Graph graph = with_subject(engine.name(), [&] {
    return lower_graph(engine.graph_for(shapes), shapes, settings.kept, &settings.scales).graph;
  });
  double all = 0;
  double on_levels = 0;
  for (const Node& node : graph.nodes) {
    const double work = multiply_adds(graph, node);
    all += work;
    if (multiplies_levels(node)) on_levels += work;
  }
  return all > 0 ? on_levels / all : 0;
}

}  // namespace boxkiln
