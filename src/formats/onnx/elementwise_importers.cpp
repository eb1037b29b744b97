#include <cfloat>
#include <cmath>

#include "base/convert.h"
#include "formats/onnx/elements.h"
#include "formats/onnx/node_reader.h"
#include "graph/ops/movement.h"

namespace boxkiln::onnx {
namespace {

using enum Function;

template <Function kFunction>
Values direct(NodeReader& node) {
  return {node.apply(kFunction, node.inputs())};
}

template <Function kFunction>
Values variadic(NodeReader& node) {
  const std::size_t count = node.inputs().size();
  ValueId result = node.input(0);
  for (std::size_t index = 1; index < count; ++index)
    result = node.apply(kFunction, {result, node.input(index)});
  return {result};
}

Values unary(NodeReader& node, Function function, float alpha = 0, float beta = 0) {
  return {node.apply(function, {node.input(0)}, alpha, beta)};
}

Values import_mean(NodeReader& node) {
  return {node.apply(div, {variadic<add>(node)[0], node.scalar(node.inputs().size())})};
}

Values import_identity(NodeReader& node) {
  const ValueId value = node.input(0);
  return node.known(value) != nullptr || node.draft().sequences.contains(value) ? Values{value}
                                                                                : unary(node, identity);
}

Values import_dropout(NodeReader& node) {
  if (node.opset() < 12) node.ignore("ratio");
  node.ignore("seed");
  if (const ValueId training = node.optional_input(2); training != kNoValue) {
    if (node.known(training) == nullptr || to_integers(*node.known(training)) != Shape{0})
      fail_unsupported("it is in training mode");
  }
  if (node.output_count() == 1) return import_identity(node);
  const ValueId kept = node.scalar(1, node.opset() < 10 ? node.element(node.input(0)) : DataType::boolean);
  const ValueId mask = node.add(Expand(), {kept, node.sizes(node.input(0))});
  return {import_identity(node)[0], mask};
}

Values cast_to(NodeReader& node, DataType element) {
  // These only concern 8-bit floats.
  node.ignore("saturate");
  node.ignore("round_mode");
  if (node.element(node.input(0)) == element) return import_identity(node);
  // Other importers look at such settings as Clip's bounds, which exporters like to cast.
  if (const Tensor* known = node.known(node.input(0)); known != nullptr && known->size() == 1) {
    return {node.constant(convert(*known, element))};
  }
  return {node.cast(node.input(0), element)};
}

Values import_clip(NodeReader& node) {
  if (node.opset() < 11) return unary(node, clip, node.get("min", -FLT_MAX), node.get("max", FLT_MAX));
  const ValueId low = node.optional_input(1);
  const ValueId high = node.optional_input(2);
  const auto bound = [&](ValueId value, float otherwise) -> std::optional<float> {
    if (value == kNoValue) return otherwise;
    const Tensor* known = node.known(value);
    if (known == nullptr || known->type() != DataType::float32 || known->size() != 1) return {};
    return known->values<float>()[0];
  };
  const std::optional<float> alpha = bound(low, -FLT_MAX);
  const std::optional<float> beta = bound(high, FLT_MAX);
  if (alpha && beta && node.element(node.input(0)) == DataType::float32)
    return unary(node, clip, *alpha, *beta);
  const ValueId raised = low == kNoValue ? node.input(0) : node.apply(max, {node.input(0), low});
  return {high == kNoValue ? raised : node.apply(min, {raised, high})};
}

Values import_selu(NodeReader& node) {
  const ValueId curve = unary(node, elu, node.get("alpha", 1.67326319F))[0];
  return {node.apply(mul, {curve, node.scalar(node.get("gamma", 1.05070102F))})};
}

Values import_celu(NodeReader& node) {
  const ValueId alpha = node.scalar(node.get("alpha", 1.0F));
  return {node.apply(mul, {node.apply(elu, {node.apply(div, {node.input(0), alpha})}, 1), alpha})};
}

Values import_swish(NodeReader& node) {
  const float alpha = node.get("alpha", 1.0F);
  if (alpha == 1) return unary(node, silu);
  const ValueId gate = node.apply(sigmoid, {node.apply(mul, {node.input(0), node.scalar(alpha)})});
  return {node.apply(mul, {node.input(0), gate})};
}

Values import_softsign(NodeReader& node) {
  return {node.apply(div, {node.input(0), node.apply(add, {unary(node, abs)[0], node.scalar(1)})})};
}

Values import_thresholded_relu(NodeReader& node) {
  const ValueId above = node.apply(greater, {node.input(0), node.scalar(node.get("alpha", 1.0F))});
  return {node.apply(where, {above, node.input(0), node.scalar(0)})};
}

Values import_shrink(NodeReader& node) {
  const ValueId x = node.cast(node.input(0), DataType::float32);
  const ValueId bias = node.apply(mul, {node.apply(sign, {x}), node.scalar(node.get("bias", 0.0F))});
  const ValueId outside = node.apply(greater, {node.apply(abs, {x}), node.scalar(node.get("lambd", 0.5F))});
  return {node.cast(node.apply(where, {outside, node.apply(sub, {x, bias}), node.scalar(0)}),
                    node.element(node.input(0)))};
}

Values import_bit_not(NodeReader& node) {
  const Tensor all_set = convert(make_tensor<std::int64_t>({}, {-1}), node.element(node.input(0)));
  return {node.apply(bit_xor, {node.input(0), node.constant(all_set)})};
}

Values import_bit_shift(NodeReader& node) {
  node.required<std::string>("direction");
  return node.choice("direction", {"LEFT", "RIGHT"}) == 0 ? direct<shift_left>(node)
                                                          : direct<shift_right>(node);
}

Values import_is_inf(NodeReader& node) {
  // Nothing equals NaN.
  const ValueId low = node.scalar(node.flag("detect_negative", true) ? -INFINITY : NAN);
  const ValueId high = node.scalar(node.flag("detect_positive", true) ? INFINITY : NAN);
  return {node.apply(logical_or,
                     {node.apply(equal, {node.input(0), low}), node.apply(equal, {node.input(0), high})})};
}

}  // namespace

Importers elementwise_importers() {
  return {
      {"Abs", direct<abs>},
      {"Acos", direct<acos>},
      {"Acosh", direct<acosh>},
      {"Add", direct<add>},
      {"And", direct<logical_and>},
      {"Asin", direct<asin>},
      {"Asinh", direct<asinh>},
      {"Atan", direct<atan>},
      {"Atanh", direct<atanh>},
      {"BitShift", import_bit_shift},
      {"BitwiseAnd", direct<bit_and>},
      {"BitwiseNot", import_bit_not},
      {"BitwiseOr", direct<bit_or>},
      {"BitwiseXor", direct<bit_xor>},
      {"Cast",
       {[](NodeReader& node) { return cast_to(node, computed_type(node.required<std::int64_t>("to"))); },
        "A cast between floating-point types does not round. One from a float to an integer saturates"}},
      {"CastLike", [](NodeReader& node) { return cast_to(node, node.element(node.input(1))); }},
      {"Ceil", direct<ceil>},
      {"Celu", import_celu},
      {"Clip", import_clip},
      {"Cos", direct<cos>},
      {"Cosh", direct<cosh>},
      {"Div", {direct<div>, "An integer divided by 0 gives 0"}},
      {"Dropout", {import_dropout, "`training_mode` must be a constant that is false"}},
      {"Elu", [](NodeReader& node) { return unary(node, elu, node.get("alpha", 1.0F)); }},
      {"Equal", direct<equal>},
      {"Erf", direct<erf>},
      {"Exp", direct<exp>},
      {"Floor", direct<floor>},
      {"Gelu",
       [](NodeReader& node) {
         return unary(node, node.choice("approximate", {"none", "tanh"}) == 0 ? gelu : gelu_tanh);
       }},
      {"Greater", direct<greater>},
      {"GreaterOrEqual", direct<greater_equal>},
      {"HardSigmoid",
       [](NodeReader& node) {
         return unary(node, hard_sigmoid, node.get("alpha", 0.2F), node.get("beta", 0.5F));
       }},
      {"HardSwish", [](NodeReader& node) { return unary(node, hard_swish, 1.0F / 6, 0.5F); }},
      {"Identity", import_identity},
      {"IsInf", import_is_inf},
      {"IsNaN", direct<is_nan>},
      {"LeakyRelu", [](NodeReader& node) { return unary(node, leaky_relu, node.get("alpha", 0.01F)); }},
      {"Less", direct<less>},
      {"LessOrEqual", direct<less_equal>},
      {"Log", direct<log>},
      {"Max", variadic<max>},
      {"Mean", import_mean},
      {"Min", variadic<min>},
      {"Mish", direct<mish>},
      {"Mod", [](NodeReader& node) { return node.flag("fmod") ? direct<fmod>(node) : direct<mod>(node); }},
      {"Mul", direct<mul>},
      {"Neg", direct<neg>},
      {"Not", direct<logical_not>},
      {"Or", direct<logical_or>},
      {"PRelu", direct<prelu>},
      {"Pow", direct<pow>},
      {"Reciprocal", direct<reciprocal>},
      {"Relu", direct<relu>},
      {"Round", direct<round>},
      {"Selu", import_selu},
      {"Shrink", import_shrink},
      {"Sigmoid", direct<sigmoid>},
      {"Sign", direct<sign>},
      {"Sin", direct<sin>},
      {"Sinh", direct<sinh>},
      {"Softplus", direct<softplus>},
      {"Softsign", import_softsign},
      {"Sqrt", direct<sqrt>},
      {"Sub", direct<sub>},
      {"Sum", variadic<add>},
      {"Swish", import_swish},
      {"Tan",
       [](NodeReader& node) {
         return Values{node.apply(div, {unary(node, sin)[0], unary(node, cos)[0]})};
       }},
      {"Tanh", direct<tanh>},
      {"ThresholdedRelu", import_thresholded_relu},
      {"Where", direct<where>},
      {"Xor", direct<logical_xor>},
  };
}

}  // namespace boxkiln::onnx
