#include "support/op_cases/levels.h"

#include <cmath>

#include "graph/ops/linear_quantization.h"

namespace boxkiln::testing {
namespace {

LinearScale scale_of(const Rounding& rounding) {
  return {rounding.steps, Shape(rounding.steps.size(), rounding.levels.zero)};
}

ValueId dequantized_constant(Sketch& s, const Tensor& levels, LinearScale scale) {
  DequantizeLinear op;
  op.scale = std::move(scale);
  return s.add(op, {s.constant(levels)});
}

int next_seed(const Sketch& s) {
  return static_cast<int>(s.graph.values.size());
}

}  // namespace

ValueId quantize(Sketch& s, ValueId data, const Rounding& rounding) {
  QuantizeLinear op;
  op.scale = scale_of(rounding);
  op.element = rounding.levels.element;
  return s.add(op, {data});
}

ValueId dequantize(Sketch& s, ValueId levels, const Rounding& rounding) {
  DequantizeLinear op;
  op.scale = scale_of(rounding);
  return s.add(op, {levels});
}

ValueId rounded(Sketch& s, ValueId data, const Rounding& rounding) {
  return dequantize(s, quantize(s, data, rounding), rounding);
}

ValueId quantized_weights(Sketch& s, const Shape& shape, std::int64_t axis, DataType element,
                          const Shape& zeros) {
  // Results are about as large as the data, and those of every other filter often saturate.
  const int bits = 6 + std::ilogb(element_count(shape) / shape[axis]) / 2;
  LinearScale scale{.axis = axis};
  for (int filter = 0; filter < shape[axis]; ++filter) {
    scale.steps.push_back(std::ldexp(1.0F, -bits - filter % 2));
    scale.zeros.push_back(zeros[filter % zeros.size()]);
  }
  const Levels range{element};
  return dequantized_constant(s, whole_numbers(element, shape, range.lowest(), range.highest(), next_seed(s)),
                              scale);
}

ValueId quantized_bias(Sketch& s, std::int64_t filters) {
  return dequantized_constant(s, whole_numbers(DataType::int32, {filters}, -500, 500, next_seed(s)),
                              {{1.0F / 1024}, {0}});
}

ValueId quantized_conv(Sketch& s, ValueId data, std::int64_t filters, std::int64_t kernel,
                       std::int64_t stride, std::int64_t groups) {
  Conv op;
  op.window = square_window(kernel, stride);
  op.groups = groups;
  const Shape shape{filters, s.graph.shape(data)[1] / groups, kernel, kernel};
  return s.add(op, {data, quantized_weights(s, shape), quantized_bias(s, filters)});
}

ValueId quantized_linear(Sketch& s, ValueId data, std::int64_t features) {
  const ValueId sums = matmul(s, data, quantized_weights(s, {s.graph.shape(data).back(), features}, 1));
  return sum(s, sums, quantized_bias(s, features));
}

ValueId resnet_for_onnx_runtime(Sketch& s, DataType element) {
  const int lowest = Levels{element}.lowest();
  const Rounding positive{{element, lowest}};
  const Rounding wide{{element, lowest + 119}, {1.0F / 32}};
  const auto layer = [&](ValueId data, std::int64_t filters, std::int64_t kernel, std::int64_t stride,
                         const Rounding& result) {
    return rounded(s, quantized_conv(s, data, filters, kernel, stride), result);
  };
  ValueId x = layer(rounded(s, s.input({1, 3, 36, 28}), wide), 32, 7, 2, positive);
  x = rounded(s, pool(s, x, Pool::Mode::max, square_window(3, 2)), positive);
  x = rounded(s, sum(s, layer(layer(x, 32, 3, 1, positive), 32, 3, 1, wide), x), positive);
  const ValueId deep = layer(layer(x, 64, 3, 2, positive), 64, 3, 1, wide);
  return rounded(s, sum(s, deep, layer(x, 64, 1, 2, wide)), positive);
}

ValueId resnet_for_tensorrt(Sketch& s) {
  const auto layer = [&](ValueId data, std::int64_t filters, std::int64_t kernel, std::int64_t stride = 1) {
    return quantized_conv(s, rounded(s, data, kSigned), filters, kernel, stride);
  };
  ValueId x =
      pool(s, relu(s, layer(s.input({1, 3, 36, 28}), 32, 7, 2)), Pool::Mode::max, square_window(3, 2));
  const ValueId shallow = layer(relu(s, layer(x, 32, 3)), 32, 3);
  x = relu(s, sum(s, shallow, rounded(s, x, kSigned)));
  const ValueId deep = layer(relu(s, layer(x, 64, 3, 2)), 64, 3);
  return relu(s, sum(s, deep, rounded(s, layer(x, 64, 1, 2), kSigned)));
}

}  // namespace boxkiln::testing
