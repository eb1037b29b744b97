#include "graph/ops/layer.h"

#include "graph/indexing.h"
#include "graph/operands.h"

namespace boxkiln {

Inferred layer_output(Operands inputs, const Shape& shape, int channel_axis, const Epilogue& epilogue) {
  const auto expect = [&](LayerInput index, DataType element, const Shape& wanted, std::string_view what) {
    if (!is_given(inputs, index)) return;
    expect_element(*inputs[index].type, element, what);
    if (inputs[index].type->shape != wanted) {
      fail_input("the {} must have shape {}, not {}", what, to_string(wanted),
                 to_string(inputs[index].type->shape));
    }
  };
  const auto float_or_levels = [&](LayerInput index) {
    const bool has_levels = is_given(inputs, index) && is_eight_bit(inputs[index].type->element);
    return has_levels ? inputs[index].type->element : DataType::float32;
  };
  if (is_given(inputs, kLayerScales)) {
    if (!is_eight_bit(inputs[kLayerData].type->element)) fail_input("it has scales, but no 8-bit data");
    expect_element(*inputs[kLayerWeights].type, DataType::int8, "weights");
  } else {
    expect_floats(inputs.first(2));
  }
  const Shape channels{shape[channel_axis]};
  expect(kLayerBias, DataType::float32, channels, "bias");
  expect(kLayerResidual, float_or_levels(kLayerResidual), shape, "residual");
  expect(kLayerScales, DataType::float32, channels, "scales");
  const std::optional<Levels>& levels = epilogue.levels.output;
  if (levels.has_value() != is_given(inputs, kLayerOutputSteps))
    fail_input("an 8-bit output needs steps, and no other takes them");
  if (levels) {
    const bool has_one_step = inputs[kLayerOutputSteps].type->size() == 1;
    expect(kLayerOutputSteps, DataType::float32, has_one_step ? Shape{1} : channels, "output's steps");
  }
  return one_output(levels ? levels->element : DataType::float32, shape);
}

Tensor centred_data(Tensors inputs, const Epilogue& epilogue) {
  Tensor data = convert(inputs[kLayerData], DataType::float32);
  if (is_eight_bit(inputs[kLayerData].type())) {
    for (float& level : data.values<float>()) level -= static_cast<float>(epilogue.levels.data_zero);
  }
  return data;
}

Tensor finish_layer(Tensor sums, int channel_axis, Tensors inputs, const Epilogue& epilogue) {
  const auto floats = [&](LayerInput index) {
    return optional_input(inputs, index) ? to_floats(inputs[index]) : std::vector<float>();
  };
  const std::vector<float> bias = floats(kLayerBias);
  const std::vector<float> residual = floats(kLayerResidual);
  const std::vector<float> scales = floats(kLayerScales);
  const std::vector<float> steps = floats(kLayerOutputSteps);
  const LayerLevels& levels = epilogue.levels;
  const std::span<float> values = sums.values<float>();
  const Lanes lanes(sums.shape(), channel_axis);
  for (std::int64_t i = 0; i < sums.size(); ++i) {
    const std::int64_t channel = i / lanes.inner % lanes.length;
    const float biased =
        values[i] * (scales.empty() ? 1 : scales[channel]) + (bias.empty() ? 0 : bias[channel]);
    const float added = residual.empty()
                            ? 0
                            : (residual[i] - static_cast<float>(levels.residual_zero)) * levels.residual_step;
    values[i] = epilogue(biased, added);
    if (levels.output) values[i] = levels.output->nearest(values[i] / steps[channel % steps.size()]);
  }
  return levels.output ? convert(sums, levels.output->element) : sums;
}

bool touches_levels(const Graph& graph, const Node& layer) {
  const ValueId residual = layer.input(kLayerResidual);
  return multiplies_levels(layer) || layer.input(kLayerOutputSteps) != kNoValue ||
         (residual != kNoValue && is_eight_bit(graph.type(residual).element));
}

}  // namespace boxkiln
