#include "backend/cuda/plan/layer_constants.h"

#include <bit>
#include <numeric>

#include "base/convert.h"

namespace boxkiln::cuda {
namespace {

constexpr int kPaddingWords = 4;

/// Whether a positive factor may be applied before it as well as after.
bool commutes_with_scaling(const Activation& activation) {
  return !activation || activation.function == Function::relu || activation.function == Function::leaky_relu;
}

/// The sums include the data's zero point, as many times as each filter's weights add up to.
void subtract_data_zero(const Tensor& weights, int zero, const std::vector<float>& scales,
                        std::vector<float>& bias) {
  const std::int64_t filters = weights.shape()[0];
  const std::int64_t terms = weights.size() / filters;
  for (std::int64_t filter = 0; filter < filters; ++filter) {
    const auto levels = weights.values<std::int8_t>().subspan(filter * terms, terms);
    const double total = std::accumulate(levels.begin(), levels.end(), 0.0);
    bias[filter] = static_cast<float>(bias[filter] - total * zero * scales[filter]);
  }
}

}  // namespace

Tensor fold_layer_constants(const Graph& graph, const Node& node, Layer& layer) {
  const std::int64_t channels = layer.groups * layer.outputs;
  const auto list = [&](LayerInput input, float otherwise) {
    std::vector<float> values(channels, otherwise);
    if (const Tensor* given = graph.constant(node.input(input))) {
      const std::span<const float> floats = given->values<float>();
      for (std::int64_t channel = 0; channel < layer.real_outputs; ++channel)
        values[channel] = floats[channel % floats.size()];
    }
    return values;
  };
  std::vector<float> bias = list(kLayerBias, 0);
  if (!layer.has_levels()) return make_tensor({channels}, bias);

  Epilogue& epilogue = layer.epilogue;
  const LayerLevels& levels = epilogue.levels;
  std::vector<float> scales = list(kLayerScales, 1);
  if (layer.math == Precision::int8 && !layer.depthwise && levels.data_zero != 0)
    subtract_data_zero(*graph.constant(node.inputs[kLayerWeights]), levels.data_zero, scales, bias);

  const bool has_residual = layer.residual.pitch != 0;
  std::vector<float> steps = list(kLayerOutputSteps, 1);
  float residual_step = levels.residual_step;
  if (levels.output) {
    layer.divides_last = !commutes_with_scaling(epilogue.first) || !commutes_with_scaling(epilogue.last) ||
                         epilogue.shift != 0 ||
                         (has_residual && graph.type(node.inputs[kLayerOutputSteps]).size() > 1);
    Activation& outermost = layer.outermost(epilogue);
    if (outermost.function == Function::relu && levels.output->zero == levels.output->lowest())
      outermost = {};
  }
  if (!layer.divides_last) {
    residual_step /= steps[0];
    for (std::int64_t channel = 0; channel < channels; ++channel) {
      bias[channel] /= steps[channel];
      scales[channel] /= steps[channel];
    }
  }

  std::vector<float> all = bias;
  all.insert(all.end(), scales.begin(), scales.end());
  for (const float step : steps) all.push_back(1 / step);
  all.insert(all.end(), {static_cast<float>(levels.data_zero), static_cast<float>(levels.residual_zero),
                         residual_step, std::bit_cast<float>(levels.output.value_or(Levels{}).zero)});
  all.insert(all.end(), kPaddingWords, std::bit_cast<float>((levels.data_zero & 0xFFU) * 0x01010101U));
  return make_tensor({std::ssize(all)}, all);
}

}  // namespace boxkiln::cuda
