#include "graph/ops/convolution.h"

#include "graph/operands.h"
#include "graph/ops/layer.h"
#include "graph/ops/window_walk.h"

namespace boxkiln {
namespace {

/// Checks what both directions require, and takes the kernel's shape from the weights.
Window checked_window(Window window, Operands inputs, std::int64_t groups) {
  expect_inputs(inputs, 2, kLayerInputs);
  const TensorType& data = *inputs[kLayerData].type;
  const TensorType& weights = *inputs[kLayerWeights].type;
  expect_rank(data, 3, 5, "data");
  expect_rank(weights, data.rank(), data.rank(), "weights");
  if (weights.size() == 0) fail_input("the weights are empty: {}", to_string(weights.shape));
  if (groups < 1 || weights.shape[0] % groups != 0) {
    fail_input("weights of shape {} cannot form {} groups", to_string(weights.shape), groups);
  }
  const Shape kernel(weights.shape.begin() + 2, weights.shape.end());
  if (!window.kernel.empty() && window.kernel != kernel) {
    fail_input("the kernel is declared as {}, but the weights have shape {}", join(window.kernel, "x"),
               to_string(weights.shape));
  }
  window.kernel = kernel;
  return window;
}

void expect_channels(const Shape& data, std::int64_t channels) {
  if (data[1] != channels) {
    fail_input("the weights are for {} input channels, but the data has shape {}", channels, to_string(data));
  }
}

/// Calls `add(sums, pixels, channel, filter)` for each input channel that feeds each output channel.
template <class Add>
void sum_channels(const Tensor& data, Tensor& output, std::int64_t groups, const Add& add) {
  if (output.size() == 0) return;
  const std::int64_t batch = data.shape()[0];
  const std::int64_t channels = data.shape()[1];
  const std::int64_t filters = output.shape()[1];
  const std::int64_t plane = data.size() / (batch * channels);
  const float* pixels = data.values<float>().data();
  std::vector<double> sums(output.size() / (batch * filters));
  auto next = output.values<float>().begin();
  for (std::int64_t image = 0; image < batch; ++image) {
    for (std::int64_t filter = 0; filter < filters; ++filter) {
      std::ranges::fill(sums, 0);
      const std::int64_t first = filter / (filters / groups) * (channels / groups);
      for (std::int64_t channel = first; channel < first + channels / groups; ++channel) {
        add(sums.data(), pixels + (image * channels + channel) * plane, channel, filter);
      }
      next = std::copy(sums.begin(), sums.end(), next);
    }
  }
}

/// The kernel at [major, minor], where `minor` counts from the start of the first group.
const float* kernel_at(const Tensor& weights, std::int64_t major, std::int64_t minor) {
  const Shape& shape = weights.shape();
  const std::int64_t taps = weights.size() / (shape[0] * shape[1]);
  return weights.values<float>().data() + (major * shape[1] + minor % shape[1]) * taps;
}

}  // namespace

void Conv::fields(FieldVisitor& visit) {
  window.fields(visit);
  visit("groups", groups);
}

WindowGeometry Conv::geometry(Operands inputs) const {
  const Window checked = checked_window(window, inputs, groups);
  expect_channels(inputs[kLayerData].type->shape, inputs[kLayerWeights].type->shape[1] * groups);
  return sliding_geometry(checked, inputs[kLayerData].type->shape, false);
}

Inferred Conv::infer(Operands inputs) const {
  const Shape spatial = geometry(inputs).output;
  const std::int64_t filters = inputs[kLayerWeights].type->shape[0];
  return layer_output(inputs, layer_shape(inputs[kLayerData].type->shape[0], filters, spatial), 1, epilogue);
}

std::vector<Tensor> Conv::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  Tensor output(DataType::float32, call.output_type().shape);
  const Tensor weights = convert(inputs[kLayerWeights], DataType::float32);
  const WindowGeometry resolved = geometry(call.operands());
  const std::vector<WindowRun> runs = window_runs(resolved);
  const std::int64_t stride = resolved.strides.back();
  sum_channels(centred_data(inputs, epilogue), output, groups,
               [&](double* sums, const float* pixels, std::int64_t channel, std::int64_t filter) {
                 const float* kernel = kernel_at(weights, filter, channel);
                 for (const auto [tap, from, to, count] : runs) {
                   const double weight = kernel[tap];
                   for (std::int64_t i = 0; i < count; ++i)
                     sums[to + i] += weight * pixels[from + i * stride];
                 }
               });
  return {finish_layer(output, 1, inputs, epilogue)};
}

void ConvTranspose::fields(FieldVisitor& visit) {
  window.fields(visit);
  visit("groups", groups);
  visit("output_padding", output_padding);
  visit("output_shape", output_shape);
}

WindowGeometry ConvTranspose::geometry(Operands inputs) const {
  const Window checked = checked_window(window, inputs, groups);
  expect_channels(inputs[kLayerData].type->shape, inputs[kLayerWeights].type->shape[0]);
  WindowGeometry result = declared_geometry(checked, inputs[kLayerData].type->shape);
  const std::size_t axes = result.input.size();
  const Shape extra = window_list(output_padding, axes, 0, "output padding");
  // Some exporters list the batch and the channels too.
  const Shape wanted =
      window_list({output_shape.begin() + (output_shape.size() == axes + 2 ? 2 : 0), output_shape.end()},
                  axes, 1, "output shape");
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const std::int64_t full =
        (result.input[axis] - 1) * result.strides[axis] + reach_of(result, axis) + extra[axis];
    std::int64_t size = full - result.pads_begin[axis] - result.pads_end[axis];
    if (!output_shape.empty() || window.auto_pad != AutoPad::none) {
      size = output_shape.empty() ? std::min(result.input[axis] * result.strides[axis], full) : wanted[axis];
      split_padding(result, axis, std::max<std::int64_t>(full - size, 0), window.auto_pad);
    }
    if (size < 1) fail_input("the pads [{}] leave no output", join(window.pads));
    result.output.push_back(size);
  }
  return result;
}

Inferred ConvTranspose::infer(Operands inputs) const {
  expect_inputs(inputs, 2, kLayerResidual + 1);
  expect_floats(inputs);
  const Shape spatial = geometry(inputs).output;
  const std::int64_t filters = inputs[kLayerWeights].type->shape[1] * groups;
  return layer_output(inputs, layer_shape(inputs[kLayerData].type->shape[0], filters, spatial), 1, epilogue);
}

std::vector<Tensor> ConvTranspose::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  Tensor output = call.make_output();
  // The same pairs of elements meet as in the convolution that goes the other way.
  WindowGeometry forward = geometry(call.operands());
  std::swap(forward.input, forward.output);
  const std::vector<WindowRun> runs = window_runs(forward);
  const std::int64_t stride = forward.strides.back();
  sum_channels(inputs[kLayerData], output, groups,
               [&](double* sums, const float* pixels, std::int64_t channel, std::int64_t filter) {
                 const float* kernel = kernel_at(inputs[kLayerWeights], channel, filter);
                 for (const auto [tap, to, from, count] : runs) {
                   const double weight = kernel[tap];
                   for (std::int64_t i = 0; i < count; ++i)
                     sums[to + i * stride] += weight * pixels[from + i];
                 }
               });
  return {finish_layer(output, 1, inputs, epilogue)};
}

}  // namespace boxkiln
