#include "passes/quantize_layers.h"

#include "base/convert.h"
#include "graph/ops/convolution.h"
#include "graph/ops/layer.h"
#include "graph/ops/matmul.h"
#include "graph/ops/quantize.h"
#include "passes/levels/grid.h"
#include "passes/lower_levels.h"
#include "passes/patterns.h"

namespace boxkiln {
namespace {

/// A layer's constants in its 8-bit form.
struct RoundedFilters {
  Tensor weights;
  std::vector<float> scales;
  std::vector<float> bias;
};

/// The weights take in the steps of the channels that they read, so the layer multiplies bare levels.
void round_filter(const FilterBank& bank, std::int64_t filter, const LayerScales& scales,
                  RoundedFilters& rounded) {
  const std::int64_t first = bank.first_channel(filter);
  const auto step_of = [&](std::int64_t channel) {
    return scales.data.steps[(first + channel) % scales.data.steps.size()];
  };
  float peak = 0;
  for (std::int64_t channel = 0; channel < bank.depth; ++channel) {
    const float step = step_of(channel);
    for (const float weight : bank.kernel(filter, channel)) peak = std::max(peak, std::abs(weight) * step);
  }
  const float scale = std::isnormal(peak / INT8_MAX) ? peak / INT8_MAX : 1;
  std::int8_t* next = rounded.weights.values<std::int8_t>().data() + filter * bank.depth * bank.taps;
  double lost = 0;
  for (std::int64_t channel = 0; channel < bank.depth; ++channel) {
    const float step = step_of(channel);
    const float mean = scales.means.empty() ? 0 : scales.means[first + channel];
    for (const float weight : bank.kernel(filter, channel)) {
      const float level = Levels().nearest(weight * step / scale);
      *next++ = static_cast<std::int8_t>(level);
      lost += (weight - level * scale / step) * mean;
    }
  }
  rounded.scales[filter] = scale;
  rounded.bias[filter] += static_cast<float>(lost);
}

RoundedFilters round_filters(const Graph& graph, const Node& layer, const LayerScales& scales) {
  const FilterBank bank(graph, layer);
  const Tensor* bias = graph.constant(layer.input(kLayerBias));
  RoundedFilters rounded{Tensor(DataType::int8, bank.weights.shape()), std::vector<float>(bank.filters),
                         bias != nullptr ? to_floats(*bias) : std::vector<float>(bank.filters)};
  for (std::int64_t filter = 0; filter < bank.filters; ++filter) round_filter(bank, filter, scales, rounded);
  return rounded;
}

/// Appends a Quantize, and returns a copy of it.
Node add_quantize(Graph& graph, ValueId value, const TensorScales& scales, int axis) {
  const std::string name = name_as_levels(graph.values[value].name);
  Shape shape(graph.shape(value).size(), 1);
  shape[axis] = std::ssize(scales.steps);
  const ValueId steps = graph.add_constant(name + "/steps", make_tensor(shape, scales.steps));
  graph.add(name, Quantize(scales.levels), {value, steps});
  return graph.nodes.back();
}

/// Re-batching calls the copies that it makes of a node "name[0]", "name[1]" and so on.
std::string without_image(const std::string& name) {
  return name.ends_with(']') ? name.substr(0, name.rfind('[')) : name;
}

}  // namespace

FilterBank::FilterBank(const Graph& graph, const Node& layer)
    : weights(*graph.constant(layer.inputs[kLayerWeights])),
      filters(weights.shape()[0]),
      groups(layer.as<Conv>() != nullptr ? layer.as<Conv>()->groups : 1),
      depth(weights.shape()[1]),
      taps(weights.size() / (filters * depth)) {}

int channel_axis(const Graph& graph, const Node& layer) {
  return layer.as<Dense>() != nullptr ? graph.type(layer.outputs[0]).rank() - 1 : 1;
}

bool is_quantizable(const Graph& graph, const Node& node) {
  const auto has_elements = [&](ValueId value) {
    return value == kNoValue || (graph.values[value].type && graph.type(value).size() > 0);
  };
  return passes::can_take_levels(graph, node) && std::ranges::all_of(node.inputs, has_elements) &&
         has_elements(node.outputs[0]) && !touches_levels(graph, node);
}

const LayerScales* find_scales(const ScaleTable& table, const Graph& graph, const Node& node) {
  auto found = table.layers.find(node.name);
  if (found == table.layers.end()) found = table.layers.find(without_image(node.name));
  if (found == table.layers.end() || !is_quantizable(graph, node)) return nullptr;
  const LayerScales& scales = found->second;
  const std::size_t channels = FilterBank(graph, node).channels();
  const bool fits = (scales.data.steps.size() == 1 || scales.data.steps.size() == channels) &&
                    (scales.means.empty() || scales.means.size() == channels);
  return fits ? &scales : nullptr;
}

bool has_8_bit_residual(const Graph& graph, const Uses& uses, const Node& layer,
                        const std::function<bool(const Node&)>& runs_in_int8) {
  const ValueId residual = layer.input(kLayerResidual);
  if (residual == kNoValue || uses.producer[residual] < 0 || graph.is_output(residual)) return false;
  const auto moves = [&](int node) { return passes::commutes_with_rounding(graph, graph.nodes[node]); };
  const int producer = uses.producer[residual];
  return (graph.nodes[producer].as<Conv>() != nullptr || moves(producer)) &&
         std::ranges::all_of(uses.consumers[residual],
                             [&](int reader) { return moves(reader) || runs_in_int8(graph.nodes[reader]); });
}

Node quantized_layer(Graph& graph, Node layer, const LayerScales& scales) {
  const int axis = channel_axis(graph, layer);
  const RoundedFilters rounded = round_filters(graph, layer, scales);
  const Shape filters{std::ssize(rounded.scales)};
  layer.inputs.resize(kLayerScales + 1, kNoValue);
  layer.inputs[kLayerData] = add_quantize(graph, layer.inputs[kLayerData], scales.data, axis).outputs[0];
  layer.inputs[kLayerWeights] = graph.add_constant(layer.name + "/weights", rounded.weights);
  layer.inputs[kLayerBias] = graph.add_constant(layer.name + "/bias", make_tensor(filters, rounded.bias));
  layer.inputs[kLayerScales] =
      graph.add_constant(layer.name + "/scales", make_tensor(filters, rounded.scales));
  if (ValueId& residual = layer.inputs[kLayerResidual]; residual != kNoValue && scales.residual) {
    const Node quantize = add_quantize(graph, residual, *scales.residual, axis);
    residual = graph.add(layer.name + "/residual", Dequantize(scales.residual->levels.zero),
                         {quantize.outputs[0], quantize.inputs[1]});
  }
  Epilogue epilogue = passes::epilogue_of(layer);
  epilogue.levels.data_zero = scales.data.levels.zero;
  layer.op = passes::with_epilogue(layer, epilogue);
  return layer;
}

void quantize_layers(Graph& graph, const ScaleTable& table, const std::set<std::string>& pinned) {
  const Graph floats = graph;
  const Uses uses(floats);
  const auto runs_in_int8 = [&](const Node& node) {
    return find_scales(table, floats, node) != nullptr &&
           !pinned.contains(floats.values[node.outputs[0]].name);
  };
  graph.nodes.clear();
  for (Node node : floats.nodes) {
    if (runs_in_int8(node)) {
      LayerScales scales = *find_scales(table, floats, node);
      if (!has_8_bit_residual(floats, uses, node, runs_in_int8)) scales.residual.reset();
      node = quantized_layer(graph, std::move(node), scales);
    }
    graph.nodes.push_back(std::move(node));
  }
  lower_levels(graph);
}

}  // namespace boxkiln
