#include "graph/ops/unique.h"

#include <array>
#include <compare>

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/gather.h"

namespace boxkiln {
namespace {

/// For each distinct slice, in ascending order, all its positions.
template <class T>
std::vector<Shape> equal_slices(std::span<const T> values, const Lanes& lanes) {
  const auto precedes = [&](std::int64_t a, std::int64_t b) {
    for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
      const auto order = std::weak_order(values[lanes.offset(lane, a)], values[lanes.offset(lane, b)]);
      if (std::is_neq(order)) return std::is_lt(order);
    }
    return false;
  };
  Shape order = first_integers(lanes.length);
  std::ranges::stable_sort(order, precedes);
  std::vector<Shape> groups;
  for (const std::int64_t position : order) {
    if (groups.empty() || precedes(groups.back()[0], position)) groups.emplace_back();
    groups.back().push_back(position);
  }
  return groups;
}

}  // namespace

void Unique::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("sorted", sorted);
}

Inferred Unique::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_computable(*inputs[0].type);
  normalize_axis(axis, inputs[0].type->rank());
  return {};
}

std::vector<Tensor> Unique::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  const Lanes lanes(inputs[0].shape(), normalize_axis(axis, inputs[0].shape().size()));
  std::vector<Shape> groups =
      with_wide_values(inputs[0], [&](auto values) { return equal_slices(values, lanes); });
  if (!sorted) std::ranges::sort(groups);
  Shape firsts;
  Shape inverse(lanes.length);
  Shape counts;
  for (const Shape& group : groups) {
    for (const std::int64_t position : group) inverse[position] = std::ssize(firsts);
    firsts.push_back(group[0]);
    counts.push_back(std::ssize(group));
  }
  Gather pick;
  pick.axis = axis;
  return {pick.evaluate(std::array{inputs[0], integer_list(firsts)})[0], integer_list(firsts),
          integer_list(inverse), integer_list(counts)};
}

}  // namespace boxkiln
