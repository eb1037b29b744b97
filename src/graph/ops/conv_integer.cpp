#include "graph/ops/conv_integer.h"

#include "graph/operands.h"
#include "graph/ops/convolution.h"
#include "graph/ops/window_walk.h"

namespace boxkiln {
namespace {

/// As int32, less the zero point of each one's position along the first axis.
Tensor centred(const Tensor& tensor, const Tensor& zero_points) {
  Tensor result = convert(tensor, DataType::int32);
  if (!zero_points) return result;
  const Shape zeros = to_integers(zero_points);
  const std::int64_t share = result.size() / std::ssize(zeros);
  const std::span<std::int32_t> values = result.values<std::int32_t>();
  for (std::int64_t index = 0; index < result.size(); ++index) values[index] -= zeros[index / share];
  return result;
}

void add_runs(const std::vector<WindowRun>& runs, std::int64_t stride, const std::int32_t* pixels,
              const std::int32_t* kernel, std::uint32_t* sums) {
  for (const WindowRun& run : runs) {
    const std::int32_t weight = kernel[run.tap];
    for (std::int64_t i = 0; i < run.count; ++i)
      sums[run.output + i] += weight * pixels[run.input + i * stride];
  }
}

}  // namespace

void ConvInteger::fields(FieldVisitor& visit) {
  window.fields(visit);
  visit("groups", groups);
}

WindowGeometry ConvInteger::geometry(Operands inputs) const {
  expect_inputs(inputs, 2, 4);
  Conv layer;
  layer.window = window;
  layer.groups = groups;
  return layer.geometry(inputs.first(2));
}

Inferred ConvInteger::infer(Operands inputs) const {
  const Shape spatial = geometry(inputs).output;
  const std::int64_t filters = inputs[1].type->shape[0];
  for (const std::size_t index : {0, 1}) {
    const DataType element = inputs[index].type->element;
    if (element != DataType::int8) expect_element(*inputs[index].type, DataType::uint8, "data and weights");
    if (!is_given(inputs, index + 2)) continue;
    const TensorType& zero = *inputs[index + 2].type;
    expect_element(zero, element, "zero point");
    if (zero.size() != 1 && (index == 0 || zero.size() != filters))
      fail_input("a zero point has shape {}", to_string(zero.shape));
  }
  return one_output(DataType::int32, layer_shape(inputs[0].type->shape[0], filters, spatial));
}

std::vector<Tensor> ConvInteger::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  Tensor sums(DataType::uint32, call.output_type().shape);
  if (sums.size() == 0) return {call.make_output()};
  const WindowGeometry resolved = geometry(call.operands());
  const std::vector<WindowRun> runs = window_runs(resolved);
  const Tensor data = centred(inputs[0], optional_input(inputs, 2));
  const Tensor weights = centred(inputs[1], optional_input(inputs, 3));
  const std::int64_t filters = weights.shape()[0];
  const std::int64_t depth = weights.shape()[1];
  const std::int64_t pixels = element_count(resolved.input);
  const std::int64_t taps = element_count(resolved.kernel);
  const std::int64_t results = element_count(resolved.output);
  for (std::int64_t plane = 0; plane < data.shape()[0] * filters; ++plane) {
    const std::int64_t first_channel = plane / (filters / groups) * depth;
    for (std::int64_t channel = 0; channel < depth; ++channel) {
      add_runs(runs, resolved.strides.back(),
               &data.values<std::int32_t>()[(first_channel + channel) * pixels],
               &weights.values<std::int32_t>()[(plane % filters * depth + channel) * taps],
               &sums.values<std::uint32_t>()[plane * results]);
    }
  }
  return {convert(sums, DataType::int32)};
}

}  // namespace boxkiln
