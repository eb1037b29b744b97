#include "backend/cuda/plan/stems.h"

#include "backend/cuda/plan/place.h"
#include "base/convert.h"
#include "graph/ops/convolution.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshape.h"

namespace boxkiln::cuda {
namespace {

bool is_stem(const Graph& graph, const Node& node) {
  const auto* conv = node.as<Conv>();
  if (conv == nullptr || conv->groups != 1 || graph.shape(node.inputs[kLayerData])[1] > kChannelPack / 2)
    return false;
  const WindowGeometry window = conv->geometry(graph.operands(node));
  return window.strides == Shape{2, 2} && window.dilations == Shape{1, 1} && window.kernel[0] > 1 &&
         window.kernel[1] > 1 && graph.type(node.outputs[0]).size() > 0;
}

/// [K, C, R, S] to [K, 2 * 2 * C, ceil(R / 2), ceil(S / 2)].
Tensor fold_weights(const Tensor& weights) {
  const Shape& shape = weights.shape();
  const std::int64_t channels = shape[1];
  const std::int64_t height = ceil_div(shape[2], 2);
  const std::int64_t width = ceil_div(shape[3], 2);
  Tensor folded(DataType::float32, {shape[0], 4 * channels, height, width});
  const std::vector<float> from = to_floats(weights);
  const auto to = folded.values<float>();
  for (std::int64_t at = 0; at < weights.size(); ++at) {
    const std::int64_t x = at % shape[3];
    const std::int64_t y = at / shape[3] % shape[2];
    const std::int64_t plane = at / (shape[3] * shape[2]);
    const std::int64_t channel = (plane / channels * 4 + y % 2 * 2 + x % 2) * channels + plane % channels;
    to[(channel * height + y / 2) * width + x / 2] = from[at];
  }
  return convert(folded, weights.type());
}

void fold_stem(Graph& graph, Node& node) {
  Conv conv = *node.as<Conv>();
  const WindowGeometry window = conv.geometry(graph.operands(node));
  const Shape data = graph.shape(node.inputs[kLayerData]);
  const Tensor weights = fold_weights(*graph.constant(node.inputs[kLayerWeights]));
  const std::int64_t height = window.output[0] + weights.shape()[2] - 1;
  const std::int64_t width = window.output[1] + weights.shape()[3] - 1;
  const std::string name = node.name + "/blocks";
  const auto list = [&](const Shape& values) { return graph.add_constant(name, integer_list(values)); };

  const Shape& begin = window.pads_begin;
  const Shape pads{
      0, 0, begin[0], begin[1], 0, 0, 2 * height - data[2] - begin[0], 2 * width - data[3] - begin[1]};
  const Tensor zero =
      convert(integer_list({conv.epilogue.levels.data_zero}), graph.type(node.inputs[kLayerData]).element);
  ValueId value =
      graph.add(name, Pad{}, {node.inputs[kLayerData], list(pads), graph.add_constant(name, zero)});
  value = graph.add(name, Reshape{}, {value, list({data[0], data[1], height, 2, width, 2})});
  Transpose transpose;
  transpose.permutation = {0, 3, 5, 1, 2, 4};
  value = graph.add(name, transpose, {value});
  node.inputs[kLayerData] = graph.add(name, Reshape{}, {value, list({data[0], 4 * data[1], height, width})});
  node.inputs[kLayerWeights] = graph.add_constant(name, weights);
  conv.window = {};
  node.op = std::make_shared<const Conv>(conv);
}

}  // namespace

Graph fold_stem_strides(const Graph& graph) {
  Graph rewritten = graph;
  rewritten.nodes.clear();
  for (Node node : graph.nodes) {
    if (is_stem(graph, node)) fold_stem(rewritten, node);
    rewritten.nodes.push_back(std::move(node));
  }
  return rewritten;
}

}  // namespace boxkiln::cuda
