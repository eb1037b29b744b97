#include "base/fail.h"
#include "formats/onnx/quantization.h"
#include "graph/ops/matmul.h"
#include "graph/ops/movement.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pool.h"

// Each is a float operator between conversions. Every tensor of levels comes with its scale and zero point.
namespace boxkiln::onnx {
namespace {

constexpr std::size_t kInputsOfLevels = 3;

/// The result has the type of input `like`, and its scale is input `scale`.
Values as_levels(NodeReader& node, ValueId result, std::size_t scale = kInputsOfLevels,
                 std::size_t like = 0) {
  return {quantized(node, result, scale_inputs(node, scale), node.element(node.input(like)))};
}

template <Function kFunction>
Values import_binary(NodeReader& node) {
  const Values operands{dequantized_input(node, 0), dequantized_input(node, kInputsOfLevels)};
  return as_levels(node, node.apply(kFunction, operands), 2 * kInputsOfLevels);
}

Values import_sigmoid(NodeReader& node) {
  return as_levels(node, node.apply(Function::sigmoid, {dequantized_input(node, 0)}));
}

Values import_leaky_relu(NodeReader& node) {
  return as_levels(node,
                   node.apply(Function::leaky_relu, {dequantized_input(node, 0)}, node.get("alpha", 0.01F)));
}

Values import_where(NodeReader& node) {
  const Values operands{node.input(0), dequantized_input(node, 1),
                        dequantized_input(node, 1 + kInputsOfLevels)};
  return as_levels(node, node.apply(Function::where, operands), 1 + 2 * kInputsOfLevels, 1);
}

Values import_softmax(NodeReader& node) {
  Softmax op;
  op.trailing_axes = node.required<std::int64_t>("opset") < 13;
  op.axis = node.integer("axis", op.trailing_axes ? 1 : -1);
  return as_levels(node, node.add(op, {dequantized_input(node, 0)}));
}

Values import_concat(NodeReader& node) {
  constexpr std::size_t kFirstPart = 2;
  Concat op;
  op.axis = node.required<std::int64_t>("axis");
  Values parts{dequantized_input(node, kFirstPart)};
  for (std::size_t index = kFirstPart + kInputsOfLevels; index < node.inputs().size();
       index += kInputsOfLevels)
    parts.push_back(dequantized_input(node, index));
  return as_levels(node, node.add(op, parts), 0, kFirstPart);
}

ValueId pooled_input(NodeReader& node) {
  if (node.flag("channels_last")) fail_unsupported("channels_last is not supported");
  return dequantized_input(node, 0);
}

Values import_average_pool(NodeReader& node) {
  Pool op;
  op.mode = Pool::Mode::average;
  op.window = read_window(node);
  op.ceil_mode = node.flag("ceil_mode");
  op.count_padding = node.flag("count_include_pad");
  return as_levels(node, node.add(op, {pooled_input(node)}));
}

Values import_global_average_pool(NodeReader& node) {
  Reduce op;
  op.mode = Reduce::Mode::mean;
  op.spatial = true;
  return as_levels(node, node.add(op, {pooled_input(node)}));
}

Values import_gemm(NodeReader& node) {
  enum Input { kData, kDataScale, kDataZero, kWeights, kWeightScale, kWeightZero, kBias, kScale, kZero };
  Gemm op;
  op.alpha = op.beta = node.get("alpha", 1.0F);
  op.transpose_a = node.flag("transA");
  op.transpose_b = node.flag("transB");
  Values inputs{dequantized_input(node, kData), dequantized_input(node, kWeights, op.transpose_b ? 0 : 1)};
  if (node.optional_input(kBias) != kNoValue)
    inputs.push_back(
        dequantized_bias(node, node.input(kBias), node.input(kDataScale), node.input(kWeightScale)));
  const ValueId result = node.add(op, inputs);
  if (node.optional_input(kScale) == kNoValue) return {result};
  return as_levels(node, result, kScale, node.optional_input(kZero) != kNoValue ? kZero : kData);
}

}  // namespace

Importers onnx_runtime_importers() {
  return {
      {"com.microsoft::QGemm", import_gemm},
      {"com.microsoft::QLinearAdd", import_binary<Function::add>},
      {"com.microsoft::QLinearAveragePool", import_average_pool},
      {"com.microsoft::QLinearConcat", import_concat},
      {"com.microsoft::QLinearGlobalAveragePool", import_global_average_pool},
      {"com.microsoft::QLinearLeakyRelu", import_leaky_relu},
      {"com.microsoft::QLinearMul", import_binary<Function::mul>},
      {"com.microsoft::QLinearSigmoid", import_sigmoid},
      {"com.microsoft::QLinearSoftmax", import_softmax},
      {"com.microsoft::QLinearWhere", import_where},
  };
}

}  // namespace boxkiln::onnx
