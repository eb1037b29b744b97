#include "build/int8/measured_scales.h"

#include "build/int8/fit_steps.h"
#include "build/int8/layer_noise.h"
#include "build/int8/ties.h"
#include "graph/ops/convolution.h"

namespace boxkiln::int8 {
namespace {

bool pads(const Graph& graph, const Node& layer) {
  const auto* conv = layer.as<Conv>();
  if (conv == nullptr) return false;
  const WindowGeometry window = conv->geometry(graph.operands(layer));
  return std::ranges::max(window.pads_begin) > 0 || std::ranges::max(window.pads_end) > 0;
}

std::vector<float> pick(std::span<const float> steps, std::span<const int> ties) {
  std::vector<float> picked;
  for (const int tie : ties) picked.push_back(steps[tie]);
  return picked;
}

/// Finds the scales of some layers on the footing that all of them run in INT8.
class Scaler {
 public:
  Scaler(const Network& network, const Survey& survey, std::span<const Candidate> layers)
      : graph_(network.graph), survey_(survey) {
    std::set<std::string> names;
    for (const Candidate& layer : layers) {
      const Node& node = network.node_of(layer);
      if (!was_seen(node, kLayerData)) continue;
      const ValueId data = node.inputs[kLayerData];
      readers_.push_back({layer, &node, LayerNoise(FilterBank(graph_, node), channels_of(data))});
      readings_[data].axis = channel_axis(graph_, node);
      names.insert(layer.name);
    }
    const Uses uses(graph_);
    for (Reader& reader : readers_) {
      reader.has_residual = was_seen(*reader.node, kLayerResidual) &&
                            has_8_bit_residual(graph_, uses, *reader.node,
                                               [&](const Node& node) { return names.contains(node.name); });
      if (reader.has_residual)
        readings_[reader.node->inputs[kLayerResidual]] = {channel_axis(graph_, *reader.node), true};
    }
    for (const Family& family : find_families(graph_, readings_)) {
      const std::optional<FittedSteps> fitted = fit_steps(problem_of(family));
      if (!fitted) continue;
      for (const auto& [value, ties] : family.ties)
        scales_[value] = {fitted->levels, pick(fitted->steps, ties)};
    }
  }

  std::vector<Candidate> layers() const {
    std::vector<Candidate> layers;
    for (const Reader& reader : readers_) {
      if (scales_.contains(reader.node->inputs[kLayerData])) layers.push_back(with_scales(reader));
    }
    return layers;
  }

 private:
  struct Reader {
    Candidate layer;
    const Node* node;
    LayerNoise noise;
    bool has_residual = false;
  };

  std::span<const Channel> channels_of(ValueId value) const { return survey_.find(value)->channels; }

  bool was_seen(const Node& layer, LayerInput input) const {
    const SurveyedTensor* tensor = survey_.find(layer.input(input));
    return tensor != nullptr && tensor->axis == channel_axis(graph_, layer) &&
           tensor->channels[0].count() > 0;
  }

  /// How much each of a tensor's channels matters to the layers that read it.
  std::vector<double> gains_of(ValueId value) const {
    const std::span<const Channel> channels = channels_of(value);
    double power = 0;
    for (const Channel& channel : channels) power += channel.variance();
    std::vector<double> gains(channels.size());
    for (const Reader& reader : readers_) {
      const bool multiplies = reader.node->inputs[kLayerData] == value;
      const bool adds = reader.has_residual && reader.node->inputs[kLayerResidual] == value && power > 0;
      for (std::size_t channel = 0; channel < gains.size(); ++channel)
        gains[channel] += (multiplies ? reader.noise.gain(channel) : 0) + (adds ? 1 / power : 0);
    }
    return gains;
  }

  StepProblem problem_of(const Family& family) const {
    StepProblem problem;
    problem.ties.resize(family.steps);
    for (const auto& [value, ties] : family.ties) {
      const std::vector<double> gains = gains_of(value);
      for (std::size_t channel = 0; channel < ties.size(); ++channel)
        problem.ties[ties[channel]].push_back({&channels_of(value)[channel], gains[channel]});
    }
    std::vector<const Reader*> readers;
    for (const Reader& reader : readers_) {
      if (!family.ties.contains(reader.node->inputs[kLayerData])) continue;
      readers.push_back(&reader);
      problem.is_padded |= pads(graph_, *reader.node);
    }
    problem.weight_noise = [readers, &family](std::span<const float> steps) {
      double noise = 0;
      for (const Reader* reader : readers)
        noise += reader->noise.of_weights(pick(steps, family.ties.at(reader->node->inputs[kLayerData])));
      return noise;
    };
    return problem;
  }

  TensorScales shortest_scales(ValueId value) const {
    TensorScales scales = scales_.at(value);
    if (std::ranges::count(scales.steps, scales.steps[0]) == std::ssize(scales.steps)) scales.steps.resize(1);
    return scales;
  }

  Candidate with_scales(const Reader& reader) const {
    const ValueId data = reader.node->inputs[kLayerData];
    const ValueId residual = reader.node->input(kLayerResidual);
    const auto& [levels, steps] = scales_.at(data);
    Candidate layer = reader.layer;
    layer.scales.data = shortest_scales(data);
    if (reader.has_residual && scales_.contains(residual)) layer.scales.residual = shortest_scales(residual);
    layer.harm = reader.noise.of_weights(steps);
    for (std::size_t index = 0; const Channel& channel : channels_of(data)) {
      layer.scales.means.push_back(static_cast<float>(channel.mean()));
      for (const Spread& half : channel.halves)
        layer.harm += reader.noise.gain(index) * half.squared_error(levels, steps[index]) / channel.count();
      ++index;
    }
    return layer;
  }

  const Graph& graph_;
  const Survey& survey_;
  std::vector<Reader> readers_;
  std::map<ValueId, Reading> readings_;
  std::map<ValueId, TensorScales> scales_;  ///< With a step for each channel.
};

}  // namespace

std::vector<Candidate> measured_scales(const Network& network, const Survey& survey) {
  // The others mostly stay float, so the dense layers' scales make no allowance for them.
  std::vector<Candidate> dense;
  std::vector<Candidate> others;
  for (const Candidate& layer : network.candidates)
    (layer.kind == Candidate::Kind::dense ? dense : others).push_back(layer);
  std::vector<Candidate> layers = Scaler(network, survey, dense).layers();
  std::ranges::move(Scaler(network, survey, others).layers(), std::back_inserter(layers));
  return layers;
}

}  // namespace boxkiln::int8
