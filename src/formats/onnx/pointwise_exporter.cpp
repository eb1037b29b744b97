#include <numbers>

#include "base/convert.h"
#include "formats/onnx/node_exporter.h"
#include "graph/ops/elementwise.h"

namespace boxkiln::onnx {
namespace {

using enum Function;

/// Those that are one ONNX operator with no attributes.
const std::map<Function, std::string>& plain_operators() {
  static const std::map<Function, std::string> operators{{identity, "Identity"},
                                                         {neg, "Neg"},
                                                         {abs, "Abs"},
                                                         {sign, "Sign"},
                                                         {floor, "Floor"},
                                                         {ceil, "Ceil"},
                                                         {round, "Round"},
                                                         {reciprocal, "Reciprocal"},
                                                         {sqrt, "Sqrt"},
                                                         {exp, "Exp"},
                                                         {log, "Log"},
                                                         {sin, "Sin"},
                                                         {cos, "Cos"},
                                                         {tanh, "Tanh"},
                                                         {erf, "Erf"},
                                                         {sigmoid, "Sigmoid"},
                                                         {relu, "Relu"},
                                                         {softplus, "Softplus"},
                                                         {mish, "Mish"},
                                                         {logical_not, "Not"},
                                                         {is_nan, "IsNaN"},
                                                         {add, "Add"},
                                                         {sub, "Sub"},
                                                         {mul, "Mul"},
                                                         {div, "Div"},
                                                         {pow, "Pow"},
                                                         {min, "Min"},
                                                         {max, "Max"},
                                                         {mod, "Mod"},
                                                         {equal, "Equal"},
                                                         {less, "Less"},
                                                         {less_equal, "LessOrEqual"},
                                                         {greater, "Greater"},
                                                         {greater_equal, "GreaterOrEqual"},
                                                         {logical_and, "And"},
                                                         {logical_or, "Or"},
                                                         {logical_xor, "Xor"},
                                                         {where, "Where"},
                                                         {asin, "Asin"},
                                                         {acos, "Acos"},
                                                         {atan, "Atan"},
                                                         {sinh, "Sinh"},
                                                         {cosh, "Cosh"},
                                                         {asinh, "Asinh"},
                                                         {acosh, "Acosh"},
                                                         {atanh, "Atanh"},
                                                         {bit_and, "BitwiseAnd"},
                                                         {bit_or, "BitwiseOr"},
                                                         {bit_xor, "BitwiseXor"}};
  return operators;
}

/// x * (1 + curve) / 2.
std::string gated(NodeExporter& node, const std::string& x, const std::string& curve) {
  return node.add("Mul", {node.add("Mul", {x, node.add("Add", {curve, node.scalar(1)})}), node.scalar(0.5)});
}

std::string gelu_by_tanh(NodeExporter& node, const std::string& x) {
  const std::string cube = node.add("Mul", {node.add("Mul", {x, x}), x});
  const std::string sum = node.add("Add", {x, node.add("Mul", {cube, node.scalar(0.044715)})});
  const std::string factor = node.scalar(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return gated(node, x, node.add("Tanh", {node.add("Mul", {sum, factor})}));
}

/// ONNX has only the remainder with the dividend's sign for floats.
std::string float_modulo(NodeExporter& node, const Names& operands) {
  const std::string rest = node.add("Mod", operands, {flag("fmod", true)});
  const std::string opposed =
      node.add("Less", {node.add("Mul", {rest, node.add("Sign", {operands[1]})}), node.scalar(0)});
  return node.add("Where", {opposed, node.add("Add", {rest, operands[1]}), rest});
}

/// A divisor of 0 or -1 can kill a runtime's process, so those quotients come from a product instead.
std::string divide_integers(NodeExporter& node, Function function, const Names& operands, DataType element) {
  const auto divide = [&](const std::string& divisor) {
    if (function == mod) return node.add("Mod", {operands[0], divisor});
    // Mod's own fmod goes through floating point, which loses large integers.
    const std::string quotient = node.add("Div", {operands[0], divisor});
    return function == div ? quotient : node.add("Sub", {operands[0], node.add("Mul", {quotient, divisor})});
  };
  if (const Tensor* known = node.known(1);
      known != nullptr &&
      std::ranges::all_of(to_integers(*known), [](std::int64_t value) { return value > 0; }))
    return divide(operands[1]);
  const auto divisor_is = [&](int value) {
    return node.add("Equal", {operands[1], node.scalar(value, element)});
  };
  const std::string risky = node.add("Or", {divisor_is(0), divisor_is(-1)});
  const std::string result = divide(node.add("Where", {risky, node.scalar(1, element), operands[1]}));
  return function == div ? node.add("Where", {risky, node.add("Mul", operands), result}) : result;
}

/// ONNX shifts only unsigned integers, and leaves open what happens beyond their width.
std::string shift_bits(NodeExporter& node, Function function, const Names& operands, DataType element) {
  const std::string distance = node.cast(operands[1], DataType::int64);
  const std::string shifted =
      node.add("BitShift", {node.cast(operands[0], DataType::uint64), node.cast(distance, DataType::uint64)},
               {{"direction", function == shift_left ? "LEFT" : "RIGHT"}});
  const std::string within = node.add("Less", {distance, node.scalar(64, DataType::int64)});
  return node.cast(
      node.add("Where", {within, node.cast(shifted, DataType::int64), node.scalar(0, DataType::int64)}),
      element);
}

std::string write_function(NodeExporter& node, const Pointwise& op, const Names& operands, DataType element) {
  const std::string& x = operands[0];
  const bool floating = is_floating(element);
  const Settings slope_and_offset{{"alpha", op.alpha}, {"beta", op.beta}};
  if (!floating && (op.function == div || op.function == mod || op.function == fmod))
    return divide_integers(node, op.function, operands, element);
  switch (op.function) {
    case leaky_relu:
      return node.add("LeakyRelu", {x}, {{"alpha", op.alpha}});
    case elu:
      return node.add("Elu", {x}, {{"alpha", op.alpha}});
    case clip:
      return node.add("Clip", {x, node.scalar(op.alpha, element), node.scalar(op.beta, element)});
    case hard_sigmoid:
      return node.add("HardSigmoid", {x}, slope_and_offset);
    case hard_swish:
      return node.add("Mul", {x, node.add("HardSigmoid", {x}, slope_and_offset)});
    case silu:
      return node.add("Mul", {x, node.add("Sigmoid", {x})});
    case gelu:
      return gated(node, x, node.add("Erf", {node.add("Div", {x, node.scalar(std::numbers::sqrt2)})}));
    case gelu_tanh:
      return gelu_by_tanh(node, x);
    case fmod:
      return node.add("Mod", operands, {flag("fmod", true)});
    case shift_left:
    case shift_right:
      return shift_bits(node, op.function, operands, element);
    case prelu:
      return node.add("Where",
                      {node.add("Less", {x, node.scalar(0, element)}), node.add("Mul", operands), x});
    default:
      break;
  }
  if (floating && op.function == mod) return float_modulo(node, operands);
  if (!floating && op.function == relu) return node.add("Max", {x, node.scalar(0, element)});
  if (!floating && (op.function == floor || op.function == ceil || op.function == round)) return x;
  return node.add(plain_operators().at(op.function), operands);
}

}  // namespace

Names export_pointwise(NodeExporter& node) {
  const auto& op = node.op<Pointwise>();
  Names operands = node.inputs();
  if (op.function == cast) return {node.cast(operands[0], op.to)};
  const std::size_t first = op.function == where ? 1 : 0;
  const DataType element = node.element(first);
  // Runtimes have few kernels for narrow elements.
  const bool narrow = element == DataType::boolean ? op.function == where : size_of(element) <= 2;
  if (!narrow) return {write_function(node, op, operands, element)};
  for (std::size_t index = first; index < operands.size(); ++index) {
    if (!is_floating(node.element(index))) operands[index] = node.cast(operands[index], DataType::int32);
  }
  const std::string result = write_function(node, op, operands, DataType::int32);
  return {op.function >= equal && op.function <= greater_equal ? result : node.cast(result, element)};
}

}  // namespace boxkiln::onnx
