#include <limits>

#include "base/convert.h"
#include "formats/onnx/elements.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/conv_integer.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"

// Quantised operators become float arithmetic around products with exact integer sums.
namespace boxkiln::onnx {
namespace {

using enum Function;

ValueId as_float(NodeReader& node, ValueId value) {
  return node.cast(value, DataType::float32);
}

/// A constant of one element as a scalar, which adds no axis to what it meets; otherwise no value.
ValueId lone_constant(NodeReader& node, ValueId value) {
  const Tensor* known = node.known(value);
  return known != nullptr && known->size() == 1 ? node.constant(known->reshaped({})) : kNoValue;
}

ValueId spread(NodeReader& node, ValueId parameter, ValueId data, std::int64_t axis) {
  const ValueId lone = lone_constant(node, parameter);
  return lone != kNoValue ? lone : node.along(parameter, data, axis);
}

/// Input 1 or 2 of QuantizeLinear or DequantizeLinear, ready to meet input 0.
ValueId parameter_input(NodeReader& node, std::size_t index) {
  const std::int64_t axis = node.integer("axis", 1);
  const std::int64_t block = node.integer("block_size", 0);
  if (block < 0) fail_input("the block size is {}", block);
  const ValueId parameter = node.optional_input(index);
  if (parameter == kNoValue) return kNoValue;
  if (block == 0) return spread(node, parameter, node.input(0), axis);
  const ValueId positions = node.positions(node.size_along(node.input(0), axis));
  return node.gather(parameter, node.apply(div, {positions, node.list({block})}), axis);
}

/// A scale that is not a constant is taken for a list, which must not turn a scalar into one.
Values shaped_like_input(NodeReader& node, ValueId result) {
  const bool are_constant = node.known(node.input(1)) != nullptr &&
                            (node.optional_input(2) == kNoValue || node.known(node.input(2)) != nullptr);
  return {are_constant ? result : node.reshape(result, node.sizes(node.input(0)))};
}

/// Rounds, shifts and saturates.
ValueId to_levels(NodeReader& node, ValueId scaled, ValueId zero_point, DataType element) {
  if (size_of(element) > 2 || is_floating(element) || element == DataType::boolean)
    fail_unsupported("it cannot quantise to {}", name_of(element));
  ValueId levels = node.apply(round, {scaled});
  if (zero_point != kNoValue) levels = node.apply(add, {levels, as_float(node, zero_point)});
  const auto [low, high] = dispatch(element, []<class T>(T) {
    return std::pair<float, float>(std::numeric_limits<T>::lowest(), std::numeric_limits<T>::max());
  });
  return node.cast(node.apply(clip, {levels}, low, high), element);
}

ValueId centred(NodeReader& node, ValueId levels, ValueId zero_point, DataType element) {
  const ValueId wide = node.cast(levels, element);
  return zero_point == kNoValue ? wide : node.apply(sub, {wide, node.cast(zero_point, element)});
}

Values import_quantize(NodeReader& node) {
  // The first concerns only 8-bit floats, and every division is in float32.
  node.ignore("saturate");
  node.ignore("precision");
  node.input(1);
  const std::int64_t named = node.integer("output_dtype", 0);
  const ValueId zero_point = parameter_input(node, 2);
  const DataType element = zero_point != kNoValue ? node.element(zero_point)
                                                  : computed_type(named != 0 ? named : std::int64_t{kUint8});
  const ValueId scaled =
      node.apply(div, {as_float(node, node.input(0)), as_float(node, parameter_input(node, 1))});
  return shaped_like_input(node, to_levels(node, scaled, zero_point, element));
}

Values import_dequantize(NodeReader& node) {
  node.ignore("output_dtype");
  node.input(1);
  const ValueId levels = centred(node, node.input(0), parameter_input(node, 2), DataType::float32);
  return shaped_like_input(node, node.apply(mul, {levels, parameter_input(node, 1)}));
}

Values import_dynamic_quantize(NodeReader& node) {
  const ValueId data = node.input(0);
  const ValueId zero = node.scalar(0);
  const ValueId low = node.apply(min, {node.reduce(Reduce::Mode::min, data, kNoValue, false), zero});
  const ValueId high = node.apply(max, {node.reduce(Reduce::Mode::max, data, kNoValue, false), zero});
  const ValueId step = node.apply(div, {node.apply(sub, {high, low}), node.scalar(UINT8_MAX)});
  const ValueId scale = node.apply(where, {node.apply(equal, {high, low}), node.scalar(1), step});
  const ValueId zero_point =
      to_levels(node, node.apply(div, {node.apply(neg, {low}), scale}), kNoValue, DataType::uint8);
  return {to_levels(node, node.apply(div, {data, scale}), zero_point, DataType::uint8), scale, zero_point};
}

/// A list has one entry for each row of the first factor, so it becomes a column.
ValueId for_rows(NodeReader& node, ValueId parameter) {
  if (parameter == kNoValue) return kNoValue;
  if (const ValueId lone = lone_constant(node, parameter); lone != kNoValue) return lone;
  const ValueId sizes = node.sizes(parameter);
  const ValueId is_list = node.cast(node.apply(equal, {node.sizes(sizes), node.list({1})}), DataType::int64);
  return node.reshape(parameter, node.joined({sizes, node.add(Expand(), {node.list({1}), is_list})}));
}

ValueId integer_product(NodeReader& node, ValueId a, ValueId a_zero, ValueId b, ValueId b_zero) {
  return node.add(MatMul(), {centred(node, a, for_rows(node, a_zero), DataType::int32),
                             centred(node, b, b_zero, DataType::int32)});
}

ValueId integer_convolution(NodeReader& node, const Values& inputs) {
  ConvInteger op;
  op.window = read_window(node);
  op.groups = node.integer("group", 1);
  return node.add(op, inputs);
}

/// The inputs of QLinearMatMul and QLinearConv.
enum Linear { kData, kDataScale, kDataZero, kWeights, kWeightScale, kWeightZero, kScale, kZero, kBias };

Values requantize(NodeReader& node, ValueId sums, ValueId data_scale, ValueId weight_scale) {
  const ValueId factor = node.apply(div, {node.apply(mul, {data_scale, weight_scale}), node.input(kScale)});
  return {to_levels(node, node.apply(mul, {as_float(node, sums), factor}), node.input(kZero),
                    node.element(node.input(kZero)))};
}

Values import_linear_matmul(NodeReader& node) {
  const ValueId sums = integer_product(node, node.input(kData), node.input(kDataZero), node.input(kWeights),
                                       node.input(kWeightZero));
  return requantize(node, sums, for_rows(node, node.input(kDataScale)), node.input(kWeightScale));
}

Values import_linear_conv(NodeReader& node) {
  ValueId sums = integer_convolution(
      node, {node.input(kData), node.input(kWeights), node.input(kDataZero), node.input(kWeightZero)});
  if (node.optional_input(kBias) != kNoValue)
    sums = node.apply(add, {sums, spread(node, node.input(kBias), sums, 1)});
  return requantize(node, sums, node.input(kDataScale), spread(node, node.input(kWeightScale), sums, 1));
}

Values import_integer_matmul(NodeReader& node) {
  return {
      integer_product(node, node.input(0), node.optional_input(2), node.input(1), node.optional_input(3))};
}

}  // namespace

Importers quantization_importers() {
  constexpr std::string_view kSlow = "Exact, but slow: it runs on the host";
  return {
      {"ConvInteger",
       {[](NodeReader& node) { return Values{integer_convolution(node, node.inputs())}; }, kSlow}},
      {"DequantizeLinear", {import_dequantize, "From integers of 8, 16 or 32 bits"}},
      {"DynamicQuantizeLinear", import_dynamic_quantize},
      {"MatMulInteger", {import_integer_matmul, kSlow}},
      {"QLinearConv", {import_linear_conv, kSlow}},
      {"QLinearMatMul", {import_linear_matmul, kSlow}},
      {"QuantizeLinear", {import_quantize, "To integers of 8 or 16 bits"}},
  };
}

}  // namespace boxkiln::onnx
