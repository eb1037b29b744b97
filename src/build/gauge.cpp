#include "build/gauge.h"

#include <algorithm>

#include "backend/fp16_safety.h"
#include "backend/memory_store.h"
#include "base/convert.h"
#include "detect/reference.h"
#include "engine/compile.h"
#include "engine/engine_state.h"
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

}  // namespace

/// The network for one set of shapes. Instead of its results it gives the largest magnitude of each tensor,
/// and then the tapped ones whole.
struct Gauge::Probe {
  std::vector<std::string> names;
  std::vector<bool> has_tap;
  std::unique_ptr<Runner> runner;
};

Gauge::Gauge(const Engine& engine, int threads, std::vector<Tap> taps)
    : engine_(engine),
      recipe_(Recipe::parse(engine.recipe())),
      threads_(threads),
      taps_(std::move(taps)),
      probes_(kSizesKept) {}

std::shared_ptr<const Gauge::Probe> Gauge::compile(std::span<const Shape> shapes) const {
  const auto probe = std::make_shared<Probe>();
  Graph graph = optimize(engine_.state().graph_for(shapes), shapes);
  const std::vector<ValueId> tensors = stored_tensors(graph);
  NodeWriter writer(graph, "calibration");
  Reduce largest;
  largest.mode = Reduce::Mode::max;
  largest.keep_dims = false;
  Elementwise magnitude;
  magnitude.instructions = {{Function::abs, {0}}};
  graph.outputs.clear();
  for (const ValueId tensor : tensors) {
    probe->names.push_back(graph.values[tensor].name);
    graph.add_output(probe->names.back(), writer.node(largest, {writer.node(magnitude, {tensor})}));
  }
  for (const Tap& tap : taps_) {
    const auto node = std::ranges::find(graph.nodes, tap.node, &Node::name);
    const ValueId value = node != graph.nodes.end() ? node->input(tap.input) : kNoValue;
    probe->has_tap.push_back(value != kNoValue);
    if (value != kNoValue) graph.add_output(graph.values[value].name, value);
  }
  MemoryStore store;
  probe->runner =
      compile_optimized(graph, engine_.state().backend(), {.threads = threads_, .tune = false}, store)
          ->make_runner();
  return probe;
}

std::vector<Tensor> Gauge::measure(const ImageView& picture) {
  const std::vector<Tensor> inputs = network_inputs(engine_, recipe_, picture);
  const std::vector<Shape> shapes = shapes_of(inputs);
  const Probe& probe = *probes_.get(shapes, [&] { return compile(shapes); });
  const std::vector<Tensor> results = probe.runner->run(inputs);
  auto next = results.begin();
  for (const std::string& name : probe.names) {
    float& largest = magnitudes_[name];
    largest = std::max(largest, to_floats(*next++)[0]);
  }
  std::vector<Tensor> tapped;
  for (const bool has_tap : probe.has_tap) tapped.push_back(has_tap ? *next++ : Tensor());
  return tapped;
}

std::set<std::string> Gauge::beyond_half() const {
  std::set<std::string> names;
  for (const auto& [name, magnitude] : magnitudes_) {
    if (!suits_half(magnitude)) names.insert(name);
  }
  return names;
}

}  // namespace boxkiln
