#include "backend/cuda/plan/expectation.h"

#include <utility>

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"
#include "graph/ops/normalize.h"

namespace boxkiln::cuda {
namespace {

constexpr std::int64_t kMostBins = 64;

/// The axis that a layer sums, if it does nothing but that, into one channel.
std::optional<int> weighted_axis(const Graph& graph, const Node& node) {
  const auto* conv = node.as<Conv>();
  const auto* dense = node.as<Dense>();
  if ((conv == nullptr && dense == nullptr) || node.input(kLayerResidual) != kNoValue) return {};
  if ((conv != nullptr ? conv->epilogue : dense->epilogue) != Epilogue{}) return {};
  Shape summed = graph.shape(node.inputs[kLayerData]);
  const int axis = conv != nullptr ? 1 : static_cast<int>(summed.size()) - 1;
  const std::int64_t bins = std::exchange(summed[axis], 1);
  if (bins == 0 || bins > kMostBins || graph.type(node.inputs[kLayerWeights]).size() != bins ||
      summed != graph.shape(node.outputs[0]))
    return {};
  if (conv != nullptr) {
    const WindowGeometry window = conv->geometry(graph.operands(node));
    if (window.strides != Shape{1, 1} || window.pads_begin != Shape{0, 0}) return {};
  }
  return axis;
}

}  // namespace

Inferred Expectation::infer(Operands inputs) const {
  Shape shape = inputs[0].type->shape;
  shape[axis] = 1;
  return one_output(DataType::float32, shape);
}

std::vector<Tensor> Expectation::evaluate(Tensors inputs) const {
  Softmax softmax;
  softmax.axis = axis;
  const Tensor shares = softmax.evaluate(inputs)[0];
  Tensor output = Call(*this, inputs).make_output();
  const boxkiln::Lanes lanes(shares.shape(), axis);
  for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
    for (std::int64_t bin = 0; bin < lanes.length; ++bin)
      output.values<float>()[lane] += values[bin] * shares.values<float>()[lanes.offset(lane, bin)];
  }
  return {output};
}

Graph fuse_expectations(Graph graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    const std::optional<int> axis = weighted_axis(graph, node);
    const ValueId shares = node.input(kLayerData);
    if (!axis || uses.producer[shares] < 0 || uses.consumers[shares].size() > 1 || graph.is_output(shares))
      continue;
    Node& source = graph.nodes[uses.producer[shares]];
    const auto* softmax = source.as<Softmax>();
    if (softmax == nullptr || softmax->log ||
        normalize_axis(softmax->axis, graph.type(shares).rank()) != *axis)
      continue;
    Expectation op;
    op.axis = *axis;
    op.values = to_floats(*graph.constant(node.inputs[kLayerWeights]));
    // The shares add up to 1.
    if (const ValueId bias = node.input(kLayerBias); bias != kNoValue) {
      for (float& value : op.values) value += graph.constant(bias)->values<float>()[0];
    }
    node = {node.name, std::make_shared<const Expectation>(op), source.inputs, node.outputs};
    source.op = nullptr;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op == nullptr; });
  return graph;
}

Body expectation_expression(Site& site) {
  if (site.lanes.width > 1) return {};
  const Expectation& op = *site.node.as<Expectation>();
  std::vector<std::string> values;
  for (const float value : op.values) values.push_back(literal(value));
  const int width = values.size() % 4 == 0 ? 4 : 1;
  site.index[op.axis] = "bin";
  site.writer.include("expectation.cuh");
  return text(
      "const float values[] = {{{}}};\nreturn splat<1>(expectation<{}>(values, [&](int bin) {{ return {}; "
      "}}));",
      join(values), width, site.writer.read(site.node.inputs[0], site.index, {op.axis, width}));
}

}  // namespace boxkiln::cuda
