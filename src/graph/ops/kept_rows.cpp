#include "graph/ops/kept_rows.h"

#include <array>
#include <numeric>

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/gather.h"

namespace boxkiln {
namespace {

Tensor spread_along(const Shape& list, Shape shape, int axis) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis] = std::ssize(list);
  return broadcast_to(make_tensor(line, list), shape);
}

Tensor pick(const Tensor& data, const Tensor& positions, int axis) {
  Gather gather;
  gather.axis = axis;
  return gather.evaluate(std::array{data, positions})[0];
}

}  // namespace

Inferred KeptRows::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 3);
  expect_element(*inputs[kFlags].type, DataType::boolean, "flags");
  if (inputs[kFlags].type->shape != Shape{shape.at(axis)})
    fail_input("{} rows need as many flags, not {}", shape[axis], to_string(inputs[kFlags].type->shape));
  return {};
}

std::vector<Tensor> KeptRows::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  const std::span<const bool> flags = inputs[kFlags].values<bool>();
  Shape kept;
  for (std::int64_t row = 0; row < std::ssize(flags); ++row) {
    if (flags[row]) kept.push_back(row);
  }
  const Tensor data = optional_input(inputs, kData);
  const Tensor rows =
      data ? pick(broadcast_to(data, shape), integer_list(kept), axis) : spread_along(kept, shape, axis);
  const Tensor among = optional_input(inputs, kAmong);
  if (!among) return {rows};
  Shape kept_before = to_integers(among);
  std::exclusive_scan(kept_before.begin(), kept_before.end(), kept_before.begin(), std::int64_t{0});
  return {pick(integer_list(kept_before), rows, 0)};
}

Tensor positions_along(const Shape& shape, int axis) {
  return spread_along(first_integers(shape[axis]), shape, axis);
}

}  // namespace boxkiln
