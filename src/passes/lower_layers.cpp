#include "base/convert.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"
#include "graph/ops/normalize.h"
#include "graph/ops/pool.h"
#include "passes/levels/rules.h"
#include "passes/rules.h"

namespace boxkiln::passes {
namespace {

ValueId apply_scalar(Rewriter& rewriter, const std::string& name, Function function, ValueId data, float by) {
  const Tensor operand = convert(make_tensor<float>({}, {by}), rewriter.type(data).element);
  return rewriter.add(name, Pointwise(function), {data, rewriter.add_constant(name + "/operand", operand)});
}

bool replace_reshaped(Rewriter& rewriter, const Node& node, ValueId result) {
  return rewriter.replace(node,
                          rewriter.reshape(node.name + "/out", result, rewriter.shape(node.outputs[0])));
}

bool is_weights(Rewriter& rewriter, ValueId value) {
  return rewriter.constant(value) || is_quantized_weights(rewriter, value);
}

bool lower_gemm(Rewriter& rewriter, const Node& node, const Gemm& op) {
  const auto operand = [&](int index, bool transposed) {
    const ValueId value = node.inputs[index];
    return transposed ? rewriter.transpose(text("{}/in{}", node.name, index), value, {1, 0}) : value;
  };
  const auto scaled = [&](const char* suffix, ValueId value, float factor) {
    return factor == 1 ? value : apply_scalar(rewriter, node.name + suffix, Function::mul, value, factor);
  };
  const ValueId a = operand(0, op.transpose_a);
  const bool is_dense =
      op.transpose_b && is_weights(rewriter, node.inputs[1]) && rewriter.type(a).element == DataType::float32;
  const ValueId product = is_dense ? rewriter.add(node.name, Dense{}, {a, node.inputs[1]})
                                   : rewriter.add(node.name, MatMul{}, {a, operand(1, op.transpose_b)});
  const ValueId result = scaled("/alpha", product, op.alpha);
  if (node.input(2) == kNoValue || op.beta == 0) return rewriter.replace(node, result);
  return rewriter.replace(node, rewriter.add(node.name + "/bias", Pointwise(Function::add),
                                             {result, scaled("/beta", node.inputs[2], op.beta)}));
}

bool lower_matmul(Rewriter& rewriter, const Node& node) {
  ValueId a = node.inputs[0];
  ValueId b = node.inputs[1];
  if (const Shape shape = rewriter.shape(a); shape.size() == 1) {
    a = rewriter.reshape(node.name + "/row", a, {1, shape[0]});
  }
  if (const Shape shape = rewriter.shape(b); shape.size() == 1) {
    b = rewriter.reshape(node.name + "/column", b, {shape[0], 1});
  }
  if (is_weights(rewriter, b) && rewriter.shape(b).size() == 2 &&
      rewriter.type(b).element == DataType::float32) {
    const ValueId weights = rewriter.transpose(node.name + "/weights", b, {1, 0});
    return replace_reshaped(rewriter, node, rewriter.add(node.name, Dense{}, {a, weights}));
  }
  if (a == node.inputs[0] && b == node.inputs[1]) return false;
  return replace_reshaped(rewriter, node, rewriter.add(node.name, MatMul{}, {a, b}));
}

bool lower_batch_norm(Rewriter& rewriter, const Node& node, const BatchNorm& op) {
  enum Input { kData, kScale, kBias, kMean, kVariance };
  const TensorType data = rewriter.type(node.inputs[kData]);
  const auto apply = [&](Function function, std::vector<ValueId> inputs) {
    return rewriter.add(text("{}/{}", node.name, name_of(function)), Pointwise(function), std::move(inputs));
  };
  const auto per_channel = [&](Input input) {
    Shape shape(std::max(data.rank() - 1, 1), 1);
    shape[0] = rewriter.type(node.inputs[input]).size();
    const ValueId value = rewriter.reshape(node.name + "/channels", node.inputs[input], shape);
    if (rewriter.type(value).element == data.element) return value;
    Pointwise cast(Function::cast);
    cast.to = data.element;
    return rewriter.add(node.name + "/cast", cast, {value});
  };
  const ValueId variance =
      apply_scalar(rewriter, node.name + "/epsilon", Function::add, per_channel(kVariance), op.epsilon);
  const ValueId scale = apply(Function::div, {per_channel(kScale), apply(Function::sqrt, {variance})});
  const ValueId shift =
      apply(Function::sub, {per_channel(kBias), apply(Function::mul, {per_channel(kMean), scale})});
  const ValueId scaled = apply(Function::mul, {node.inputs[kData], scale});
  return rewriter.replace(node, rewriter.add(node.name, Pointwise(Function::add), {scaled, shift}));
}

bool lower_softmax(Rewriter& rewriter, const Node& node, Softmax op) {
  if (!op.trailing_axes) return false;
  Shape shape = rewriter.shape(node.inputs[0]);
  const int axis = normalize_axis(op.axis, shape.size());
  shape[axis] = element_count(Shape(shape.begin() + axis, shape.end()));
  shape.resize(axis + 1);
  op.trailing_axes = false;
  op.axis = axis;
  const ValueId rows = rewriter.reshape(node.name + "/in", node.inputs[0], shape);
  return replace_reshaped(rewriter, node, rewriter.add(node.name, op, {rows}));
}

void add_height(Shape& list, std::int64_t value) {
  if (!list.empty()) list = {value, list.back()};
}

/// The signal becomes a picture of one row.
template <class T>
bool lower_one_dimension(Rewriter& rewriter, const Node& node, T op) {
  if (rewriter.shape(node.inputs[0]).size() != 3) return false;
  Window& window = op.window;
  for (Shape* list : {&window.kernel, &window.strides, &window.dilations}) add_height(*list, 1);
  if (!window.pads.empty()) window.pads = {0, window.pads[0], 0, window.pads[1]};
  if constexpr (std::is_same_v<T, ConvTranspose>) {
    add_height(op.output_padding, 0);
    add_height(op.output_shape, 1);
  }
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& value : inputs) {
    if (value == kNoValue || rewriter.shape(value).size() != 3) continue;
    const Shape shape = rewriter.shape(value);
    value = rewriter.reshape(node.name + "/in", value, {shape[0], shape[1], 1, shape[2]});
  }
  return replace_reshaped(rewriter, node, rewriter.add(node.name, op, inputs));
}

}  // namespace

bool lower_layers(Rewriter& rewriter, const Node& node) {
  if (const auto* op = node.as<Gemm>()) return lower_gemm(rewriter, node, *op);
  if (const auto* op = node.as<BatchNorm>()) return lower_batch_norm(rewriter, node, *op);
  if (const auto* op = node.as<Softmax>()) return lower_softmax(rewriter, node, *op);
  if (const auto* op = node.as<Conv>()) return lower_one_dimension(rewriter, node, *op);
  if (const auto* op = node.as<ConvTranspose>()) return lower_one_dimension(rewriter, node, *op);
  if (const auto* op = node.as<Pool>()) return lower_one_dimension(rewriter, node, *op);
  return node.as<MatMul>() != nullptr && lower_matmul(rewriter, node);
}

}  // namespace boxkiln::passes
