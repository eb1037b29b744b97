#include "build/calibrate.h"

#include <algorithm>

#include "backend/fp16_safety.h"
#include "backend/memory_store.h"
#include "base/convert.h"
#include "build/pictures.h"
#include "detect/reference.h"
#include "engine/compile.h"
#include "engine/engine_state.h"
#include "engine/shape_cache.h"
#include "graph/node_writer.h"
#include "graph/ops/reduce.h"
#include "passes/passes.h"
#include "recipe/tail.h"

namespace boxkiln {
namespace {

constexpr std::size_t kSizesKept = 2;

/// The floating-point tensors that a plan might store. After a size that depends on data, types are not
/// known yet, and what layers read and write stands for the rest.
std::vector<ValueId> stored_tensors(const Graph& graph) {
  const Fp16Safety safety(graph, {});
  std::set<ValueId> values;
  for (const Port& port : graph.inputs) {
    if (port.element == DataType::float32) values.insert(port.value);
  }
  for (const Node& node : graph.nodes) {
    const ValueId result = node.outputs[0];
    if (result == kNoValue || safety.hazard_of(node) == Hazard::coordinates) continue;
    if (const auto& type = graph.values[result].type) {
      if (type->element == DataType::float32 && type->size() > 0) values.insert(result);
    } else if (is_layer(node)) {
      values.insert({node.inputs[0], result});
    }
  }
  return {values.begin(), values.end()};
}

/// The network for one set of shapes, giving the largest magnitude of each tensor instead of its results.
struct Gauge {
  Gauge(const EngineState& engine, std::span<const Shape> shapes, int threads) {
    Graph graph = optimize(engine.graph_for(shapes), shapes);
    const std::vector<ValueId> tensors = stored_tensors(graph);
    NodeWriter writer(graph, "calibration");
    Reduce largest;
    largest.mode = Reduce::Mode::max;
    largest.keep_dims = false;
    Elementwise magnitude;
    magnitude.instructions = {{Function::abs, {0}}};
    graph.outputs.clear();
    for (const ValueId tensor : tensors) {
      names.push_back(graph.values[tensor].name);
      graph.add_output(names.back(), writer.node(largest, {writer.node(magnitude, {tensor})}));
    }
    MemoryStore store;
    runner =
        compile_optimized(graph, engine.backend(), {.threads = threads, .tune = false}, store)->make_runner();
  }

  std::vector<std::string> names;
  std::shared_ptr<Runner> runner;
};

std::map<std::string, float> measure_magnitudes(const Engine& engine, const std::string& folder,
                                                const LoadOptions& load) {
  const Recipe recipe = Recipe::parse(engine.recipe());
  ShapeCache<std::shared_ptr<const Gauge>> gauges(kSizesKept);
  std::map<std::string, float> magnitudes;
  for_each_picture(folder, load, [&](const ImageView& picture) {
    const std::vector<Tensor> inputs = network_inputs(engine, recipe, picture);
    const std::vector<Shape> shapes = shapes_of(inputs);
    const auto gauge = gauges.get(
        shapes, [&] { return std::make_shared<const Gauge>(engine.state(), shapes, load.threads); });
    const std::vector<Tensor> results = gauge->runner->run(inputs);
    for (std::size_t index = 0; index < results.size(); ++index) {
      float& largest = magnitudes[gauge->names[index]];
      largest = std::max(largest, to_floats(results[index])[0]);
    }
  });
  return magnitudes;
}

}  // namespace

void calibrate(ModelSource& source, const BuildOptions& build, const LoadOptions& load) {
  if (build.calibration_folder.empty()) return;
  EngineSettings& settings = source.contents.settings;
  if (settings.precision != Precision::fp16) {
    fail_input("{}: calibrating has no use in {}; give --precision fp16", source.name,
               name_of(settings.precision));
  }
  if (settings.recipe.empty())
    fail_input("{}: calibrating takes a recipe, to know how pictures go in; give --recipe", source.name);
  LoadOptions quiet = load;
  quiet.notice = nullptr;
  std::set<std::string> measured;
  for (const auto& [name, magnitude] :
       measure_magnitudes(make_engine(source, {}, quiet), build.calibration_folder, load)) {
    if (!suits_half(magnitude)) measured.insert(name);
  }
  if (measured != settings.kept.measured) source.contents.plans.clear();
  settings.kept.measured = std::move(measured);
}

}  // namespace boxkiln
