#include "graph/ops/quantize.h"

#include "graph/indexing.h"
#include "graph/operands.h"

namespace boxkiln {
namespace {

void expect_steps(Operands inputs) {
  expect_inputs(inputs, 2, 2);
  expect_element(*inputs[1].type, DataType::float32, "steps");
  expect_broadcast_to(inputs[1].type->shape, inputs[0].type->shape, "steps");
}

/// `change(value, step)` for each element, as float32.
template <class Change>
Tensor with_steps(Tensors inputs, const Change& change) {
  Tensor result = convert(inputs[0], DataType::float32).clone();
  const std::span<const float> steps = inputs[1].values<float>();
  float* next = result.values<float>().data();
  for_each_offset(broadcast_offsets(inputs[1].shape(), result.shape()), [&](std::int64_t offset) {
    *next = change(*next, steps[offset]);
    ++next;
  });
  return result;
}

}  // namespace

Inferred Quantize::infer(Operands inputs) const {
  expect_steps(inputs);
  expect_floats(inputs);
  return one_output(levels.element, inputs[0].type->shape);
}

std::vector<Tensor> Quantize::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  return {convert(with_steps(inputs, [&](float value, float step) { return levels.nearest(value / step); }),
                  levels.element)};
}

Inferred Dequantize::infer(Operands inputs) const {
  expect_steps(inputs);
  if (!is_eight_bit(inputs[0].type->element)) expect_element(*inputs[0].type, DataType::int8, "levels");
  return one_output(DataType::float32, inputs[0].type->shape);
}

std::vector<Tensor> Dequantize::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  return {
      with_steps(inputs, [&](float level, float step) { return (level - static_cast<float>(zero)) * step; })};
}

}  // namespace boxkiln
