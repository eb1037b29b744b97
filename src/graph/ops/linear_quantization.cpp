#include "graph/ops/linear_quantization.h"

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/levels.h"

namespace boxkiln {
namespace {

/// `change(value, step, zero)` for each element, as float32.
template <class Change>
Tensor with_scale(const Tensor& data, const LinearScale& scale, const Change& change) {
  Tensor result = convert(data, DataType::float32).clone();
  float* next = result.values<float>().data();
  for_each_offset(broadcast_offsets(scale.shape_for(data.shape()), data.shape()), [&](std::int64_t offset) {
    *next = change(*next, scale.steps[offset], static_cast<int>(scale.zeros[offset]));
    ++next;
  });
  return result;
}

void expect_zeros(const LinearScale& scale, DataType element) {
  const Levels levels{element};
  for (const std::int64_t zero : scale.zeros) {
    if (is_eight_bit(element) ? zero < levels.lowest() || zero > levels.highest() : zero != 0)
      fail_input("{} levels cannot have the zero point {}", name_of(element), zero);
  }
}

}  // namespace

void LinearScale::fields(FieldVisitor& visit) {
  visit("steps", steps);
  visit("zeros", zeros);
  visit("axis", axis);
}

Shape LinearScale::shape_for(const Shape& data) const {
  if (steps.empty() || steps.size() != zeros.size())
    fail_input("it has {} scales and {} zero points", steps.size(), zeros.size());
  if (steps.size() == 1) return {};
  const int own = normalize_axis(axis, data.size());
  if (data[own] != std::ssize(steps))
    fail_input("{} scales do not fit axis {} of shape {}", steps.size(), axis, to_string(data));
  Shape shape(data.size(), 1);
  shape[own] = data[own];
  return shape;
}

bool LinearScale::has_one_zero() const {
  return std::ranges::adjacent_find(zeros, std::not_equal_to()) == zeros.end();
}

void QuantizeLinear::fields(FieldVisitor& visit) {
  scale.fields(visit);
  visit("element", element);
}

Inferred QuantizeLinear::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_floats(inputs);
  if (!is_eight_bit(element)) fail_unsupported("element type {} is not 8-bit", static_cast<int>(element));
  scale.shape_for(inputs[0].type->shape);
  expect_zeros(scale, element);
  return one_output(element, inputs[0].type->shape);
}

std::vector<Tensor> QuantizeLinear::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  const auto nearest = [&](float value, float step, int zero) {
    return Levels{element, zero}.nearest(value / step);
  };
  return {convert(with_scale(inputs[0], scale, nearest), element)};
}

void DequantizeLinear::fields(FieldVisitor& visit) {
  scale.fields(visit);
}

Inferred DequantizeLinear::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 1);
  const TensorType& levels = *inputs[0].type;
  if (!is_eight_bit(levels.element)) expect_element(levels, DataType::int32, "levels");
  scale.shape_for(levels.shape);
  expect_zeros(scale, levels.element);
  return one_output(DataType::float32, levels.shape);
}

std::vector<Tensor> DequantizeLinear::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  return {with_scale(inputs[0], scale, [](float level, float step, int zero) {
    return (level - static_cast<float>(zero)) * step;
  })};
}

bool carries_scales(const Graph& graph) {
  std::vector<bool> varies(graph.values.size());
  for (const Port& port : graph.inputs) varies[port.value] = true;
  for (const Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId value) { return value != kNoValue && varies[value]; }))
      continue;
    if (node.as<QuantizeLinear>() || node.as<DequantizeLinear>()) return true;
    for (const ValueId value : node.outputs) {
      if (value != kNoValue) varies[value] = true;
    }
  }
  return false;
}

}  // namespace boxkiln
