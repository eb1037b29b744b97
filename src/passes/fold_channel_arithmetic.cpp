#include <algorithm>
#include <cmath>

#include "base/convert.h"
#include "graph/ops/convolution.h"
#include "graph/ops/layer.h"
#include "graph/ops/matmul.h"
#include "passes/patterns.h"
#include "passes/rules.h"

namespace boxkiln::passes {
namespace {

/// The constant's value for each of the layer's channels; empty if it varies along another axis.
std::vector<float> per_channel(const Tensor& constant, const Node& layer, const Shape& output) {
  const int axis = layer.as<Dense>() ? std::ssize(output) - 1 : 1;
  std::vector<float> values = to_floats(constant);
  if (values.size() == 1) {
    values.resize(output[axis], float{values[0]});
    return values;
  }
  const int own_axis = axis - static_cast<int>(output.size() - constant.shape().size());
  return own_axis >= 0 && constant.shape()[own_axis] == constant.size() ? values : std::vector<float>{};
}

Tensor scale_weights(const Tensor& weights, const Node& layer, const std::vector<float>& factors) {
  // Seen as [groups, rows, channels in a group, run], only a ConvTranspose has several rows.
  const auto* transposed = layer.as<ConvTranspose>();
  const std::int64_t groups = transposed != nullptr ? transposed->groups : 1;
  const std::int64_t rows = transposed != nullptr ? weights.shape()[0] / groups : 1;
  const std::int64_t channels = std::ssize(factors) / groups;
  const std::int64_t runs = groups * rows * channels;
  const std::int64_t length = weights.size() / runs;
  Tensor scaled = weights.clone();
  for (std::int64_t run = 0; run < runs; ++run) {
    const float factor = factors[run / (rows * channels) * channels + run % channels];
    for (float& weight : scaled.values<float>().subspan(run * length, length)) weight *= factor;
  }
  return scaled;
}

bool fold(Rewriter& rewriter, const Node& node, Function function) {
  const WithConstant match = with_constant(rewriter, &node, function);
  const Node* layer = sole_layer(rewriter, match.data);
  if (layer == nullptr || !is_bare(*layer)) return false;
  const LayerInput factors = multiplies_levels(*layer) ? kLayerScales : kLayerWeights;
  const Tensor weights = rewriter.constant(layer->inputs[factors]);
  const Tensor old_bias = rewriter.constant(layer->input(kLayerBias));
  if (weights.size() == 0 || (layer->input(kLayerBias) != kNoValue && !old_bias)) return false;

  std::vector<float> operand =
      per_channel(rewriter.constant(match.constant), *layer, rewriter.shape(match.data));
  for (float& value : operand) {
    if (function == Function::div) value = 1 / value;
    if (function == Function::sub) value = -value;
  }
  if (operand.empty() || !std::ranges::all_of(operand, [](float value) { return std::isfinite(value); })) {
    return false;
  }

  const bool scales = function == Function::mul || function == Function::div;
  std::vector<ValueId> inputs = layer->inputs;
  if (scales) {
    inputs[factors] =
        rewriter.add_constant(layer->name + "/weights", scale_weights(weights, *layer, operand));
  }
  if (old_bias || !scales) {
    std::vector<float> bias = old_bias ? to_floats(old_bias) : std::vector<float>(operand.size());
    for (std::size_t channel = 0; channel < bias.size(); ++channel) {
      bias[channel] = scales ? bias[channel] * operand[channel] : bias[channel] + operand[channel];
    }
    inputs = with_input(inputs, kLayerBias,
                        rewriter.add_constant(layer->name + "/bias", make_tensor({std::ssize(bias)}, bias)));
  }
  return rewriter.replace(node, rewriter.add(layer->name, layer->op, inputs));
}

}  // namespace

bool fold_channel_arithmetic(Rewriter& rewriter, const Node& node) {
  return std::ranges::any_of(std::array{Function::add, Function::sub, Function::mul, Function::div},
                             [&](Function function) { return fold(rewriter, node, function); });
}

}  // namespace boxkiln::passes
