#include "graph/ops/reduce.h"

#include <climits>
#include <cmath>
#include <limits>

#include "graph/indexing.h"
#include "graph/operands.h"

namespace boxkiln {
namespace {

using Mode = Reduce::Mode;

Shape reduced_shape(const Shape& shape, const std::vector<int>& axes, bool keep_dims) {
  Shape reduced;
  for (int axis = 0; axis < static_cast<int>(shape.size()); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      reduced.push_back(shape[axis]);
    } else if (keep_dims) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

/// What reducing nothing gives.
template <class Total>
Total neutral(Mode mode, DataType element) {
  if (mode != Mode::max && mode != Mode::min) return mode == Mode::product ? 1 : 0;
  return dispatch(element, [&]<class T>(T) -> Total {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity) return mode == Mode::max ? -Limits::infinity() : Limits::infinity();
    if constexpr (std::is_same_v<T, std::uint64_t>) return mode == Mode::max ? 0 : INT64_MAX;
    return mode == Mode::max ? Limits::lowest() : Limits::max();
  });
}

template <class Total>
Total combine(Mode mode, Total total, Total value) {
  using Wrapping = std::conditional_t<std::is_integral_v<Total>, std::uint64_t, double>;
  const auto term = static_cast<Wrapping>(value);
  switch (mode) {
    case Mode::max:
      return std::isnan(value) ? value : std::max(total, value);
    case Mode::min:
      return std::isnan(value) ? value : std::min(total, value);
    case Mode::product:
      return total * term;
    case Mode::l1:
      return total + (value < 0 ? -term : term);
    case Mode::l2:
    case Mode::sum_square:
      return total + term * term;
    default:
      return total + term;
  }
}

template <class T>
Tensor reduce(Mode mode, std::span<const T> values, const TensorType& data, const Shape& kept) {
  using Total = std::conditional_t<std::is_same_v<T, float>, double, std::int64_t>;
  Tensor output(data_type_of<Total>(), kept);
  const std::span<Total> totals = output.values<Total>();
  std::ranges::fill(totals, neutral<Total>(mode, data.element));
  auto next = values.begin();
  for_each_offset(broadcast_offsets(kept, data.shape), [&](std::int64_t offset) {
    totals[offset] = combine<Total>(mode, totals[offset], *next++);
  });
  for (Total& total : totals) {
    const std::int64_t count = values.size() / totals.size();
    if (mode == Mode::mean && count > 0) total /= count;
    if (mode == Mode::l2) total = std::sqrt(std::max<Total>(total, 0));
  }
  return convert(output, data.element);
}

}  // namespace

void Reduce::fields(FieldVisitor& visit) {
  visit("mode", mode);
  visit("keep_dims", keep_dims);
  visit("empty_axes_is_noop", empty_axes_is_noop);
  visit("spatial", spatial);
}

std::vector<int> Reduce::resolve(Operands inputs) const {
  expect_inputs(inputs, 1, 2);
  const TensorType& data = *inputs[0].type;
  Shape given = integers_of(inputs, 1, "axes");
  if (given.empty() && !empty_axes_is_noop) {
    given = first_integers(data.rank());
    if (spatial) {
      expect_rank(data, 3, INT_MAX, "data");
      given.erase(given.begin(), given.begin() + 2);
    }
  }
  std::vector<int> axes = normalize_axes(given, data.rank());
  std::ranges::sort(axes);
  return axes;
}

Inferred Reduce::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 2);
  expect_enum(mode, Mode::sum_square, "reduction");
  const TensorType& data = *inputs[0].type;
  expect_computable(data);
  if (data.element == DataType::boolean && mode != Mode::max && mode != Mode::min) {
    fail_input("it does not work on bool elements");
  }
  if (!are_known(inputs, {1})) return {};
  return one_output(data.element, reduced_shape(data.shape, resolve(inputs), keep_dims));
}

std::vector<Tensor> Reduce::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  const TensorType data = type_of(inputs[0]);
  const Shape kept = reduced_shape(data.shape, resolve(call.operands()), true);
  const Tensor output =
      with_wide_values(inputs[0], [&](auto values) { return reduce(mode, values, data, kept); });
  return {output.reshaped(call.output_type().shape)};
}

void ArgReduce::fields(FieldVisitor& visit) {
  visit("largest", largest);
  visit("axis", axis);
  visit("keep_dims", keep_dims);
  visit("last_on_tie", last_on_tie);
}

Inferred ArgReduce::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 1);
  const TensorType& data = *inputs[0].type;
  expect_computable(data);
  const int along = normalize_axis(axis, data.rank());
  if (data.shape[along] == 0) fail_input("axis {} of shape {} is empty", axis, to_string(data.shape));
  return one_output(DataType::int64, reduced_shape(data.shape, {along}, keep_dims));
}

std::vector<Tensor> ArgReduce::evaluate(Tensors inputs) const {
  Tensor output = Call(*this, inputs).make_output();
  const std::span<std::int64_t> winners = output.values<std::int64_t>();
  const Lanes lanes(inputs[0].shape(), normalize_axis(axis, inputs[0].shape().size()));
  with_wide_values(inputs[0], [&](auto values) {
    for (std::int64_t lane = 0; lane < lanes.count(); ++lane) {
      const auto* line = &values[lanes.offset(lane, 0)];
      for (std::int64_t i = 1; i < lanes.length; ++i) {
        const auto value = line[i * lanes.inner];
        const auto best = line[winners[lane] * lanes.inner];
        if ((largest ? value > best : value < best) || (last_on_tie && value == best)) winners[lane] = i;
      }
    }
  });
  return {output};
}

}  // namespace boxkiln
