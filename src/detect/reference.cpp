#include "detect/reference.h"

#include "detect/network.h"
#include "graph/interpreter.h"
#include "media/codecs.h"
#include "recipe/decoder.h"

namespace boxkiln {
namespace {

/// How one picture goes through an engine's network.
struct Passage {
  Passage(const EngineState& engine, const Recipe& recipe, const ImageView& image)
      : feed(feed_for(engine, recipe)), batch(feed.least_batch()) {
    check_view(image);
    canvas = feed.canvas_for(image);
    shapes = feed.shapes(canvas, batch);
    placement = place(image, canvas, spec_of(recipe).input);
  }

  NetworkFeed feed;
  std::int64_t batch;
  Canvas canvas;
  std::vector<Shape> shapes;
  Placement placement;
};

void check_outputs(const Graph& network, Tensors outputs) {
  if (outputs.size() != network.outputs.size()) {
    fail_input("the network has {} outputs, but {} were given", network.outputs.size(), outputs.size());
  }
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Port& port = network.outputs[index];
    if (const auto& type = network.values[port.value].type; type && *type != type_of(outputs[index])) {
      fail_input("output '{}' should be {}, not {}", port.name, to_string(*type),
                 to_string(type_of(outputs[index])));
    }
  }
}

}  // namespace

std::vector<Tensor> network_inputs(const Engine& engine, const Recipe& recipe, const ImageView& image) {
  const Passage passage(engine.state(), recipe, image);
  Graph graph;
  for (const TensorInfo& input : engine.inputs()) {
    graph.add_output(input.name,
                     graph.add_input(input.name, input.type, passage.shapes[graph.inputs.size()]));
  }
  passage.feed.prepend_preprocessing(graph);
  return interpret(graph, passage.feed.tensors(std::vector(passage.batch, passage.placement), passage.batch));
}

std::vector<Detection> decode_outputs(const Engine& engine, const Recipe& recipe, const ImageView& image,
                                      Tensors outputs) {
  const Passage passage(engine.state(), recipe, image);
  Graph graph = typed_network(engine.state(), passage.shapes);
  with_subject(engine.state().name(), [&] { check_outputs(graph, outputs); });
  return fitting(engine.state(), recipe, [&] {
    // The head looks at the network's nodes. Then they go, and their results come in from outside.
    const std::size_t network_nodes = graph.nodes.size();
    graph.inputs = graph.outputs;
    const Decoder decoder(graph, spec_of(recipe), passage.canvas, passage.batch);
    graph.nodes.erase(graph.nodes.begin(), graph.nodes.begin() + network_nodes);
    std::vector<Tensor> inputs(outputs.begin(), outputs.end());
    inputs.push_back(decoder.settings());
    return decoder.read(interpret(graph, inputs), 0, passage.placement);
  });
}

}  // namespace boxkiln
