#include "graph/ops/selection.h"

#include <array>
#include <cmath>

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/gather.h"

namespace boxkiln {
namespace {

/// NaN counts as the largest value, since sorting needs a total order.
template <class T>
bool exceeds(T a, T b) {
  return a > b || (std::isnan(a) && !std::isnan(b));
}

struct Box {
  Box(const float* row, bool centered) {
    for (int axis = 0; axis < 2; ++axis) {
      low[axis] = centered ? row[axis] - row[axis + 2] / 2 : std::min(row[axis], row[axis + 2]);
      high[axis] = centered ? row[axis] + row[axis + 2] / 2 : std::max(row[axis], row[axis + 2]);
    }
  }
  float area(float margin) const { return (high[0] - low[0] + margin) * (high[1] - low[1] + margin); }
  float iou(const Box& other, float margin) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      shared *= std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (area(margin) + other.area(margin) - shared) : 0;
  }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

void check_boxes_and_scores(Operands inputs) {
  expect_floats(inputs.first(2));
  const Shape& boxes = inputs[0].type->shape;
  const Shape& scores = inputs[1].type->shape;
  if (scores.size() != 3 || boxes != Shape{scores[0], scores[2], 4}) {
    fail_input("boxes of shape {} and scores of shape {} are not [B, A, 4] and [B, C, A]", to_string(boxes),
               to_string(scores));
  }
  if (scores[2] > INT32_MAX) fail_unsupported("{} boxes are too many", scores[2]);
}

void suppress_class(const BoundedNms& op, const float* boxes, std::span<const float> scores,
                    std::int32_t* output) {
  Shape order;
  for (std::size_t index = 0; index < scores.size(); ++index) {
    if (scores[index] > op.score_threshold) order.push_back(index);
  }
  std::ranges::stable_sort(order, [&](std::int64_t a, std::int64_t b) { return scores[a] > scores[b]; });
  std::vector<Box> kept;
  for (const std::int64_t index : order) {
    if (kept.size() == op.limit) break;
    const Box box(boxes + 4 * index, op.center_boxes);
    if (std::ranges::any_of(
            kept, [&](const Box& other) { return box.iou(other, op.area_margin) > op.iou_threshold; }))
      continue;
    output[kept.size()] = index;
    kept.push_back(box);
  }
}

float optional_float(Operands inputs, std::size_t index, float otherwise, std::string_view what) {
  const std::vector<float> values = floats_of(inputs, index, what);
  if (values.size() > 1) fail_input("the {} must be one number, not {}", what, values.size());
  return values.empty() ? otherwise : values[0];
}

BoundedNms bounded(const NonMaxSuppression& op, Operands inputs) {
  BoundedNms result;
  result.center_boxes = op.center_boxes;
  const std::int64_t limit = is_given(inputs, 2) ? integer_of(inputs, 2, "most boxes for each class") : 0;
  result.limit = std::clamp<std::int64_t>(limit, 0, inputs[1].type->shape[2]);
  result.iou_threshold = optional_float(inputs, 3, 0, "IoU threshold");
  result.score_threshold = optional_float(inputs, 4, -INFINITY, "score threshold");
  if (!(result.iou_threshold >= 0 && result.iou_threshold <= 1)) {
    fail_input("the IoU threshold must be from 0 to 1, not {}", result.iou_threshold);
  }
  return result;
}

}  // namespace

void TopK::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("largest", largest);
}

Inferred TopK::infer(Operands inputs) const {
  expect_inputs(inputs, 2, 2);
  expect_computable(*inputs[0].type);
  Shape shape = inputs[0].type->shape;
  const int along = normalize_axis(axis, shape.size());
  if (!are_known(inputs, {1})) return {};
  const std::int64_t k = integer_of(inputs, 1, "count");
  if (k < 0 || k > shape[along]) fail_input("cannot take {} of {} elements", k, shape[along]);
  shape[along] = k;
  return std::vector<TensorType>{{inputs[0].type->element, shape}, {DataType::int64, shape}};
}

std::vector<Tensor> TopK::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  Tensor indices = call.make_output(1);
  if (indices.size() == 0) return {call.make_output(), indices};
  GatherElements pick;
  pick.axis = normalize_axis(axis, indices.shape().size());
  const Lanes from(inputs[0].shape(), pick.axis);
  const Lanes to(indices.shape(), pick.axis);
  const std::span<std::int64_t> chosen = indices.values<std::int64_t>();
  with_wide_values(inputs[0], [&](auto values) {
    for (std::int64_t lane = 0; lane < from.count(); ++lane) {
      const auto* line = &values[from.offset(lane, 0)];
      Shape order = first_integers(from.length);
      std::ranges::partial_sort(order, order.begin() + to.length, [&](std::int64_t a, std::int64_t b) {
        if (exceeds(line[a * from.inner], line[b * from.inner])) return largest;
        return exceeds(line[b * from.inner], line[a * from.inner]) ? !largest : a < b;
      });
      for (std::int64_t i = 0; i < to.length; ++i) chosen[to.offset(lane, i)] = order[i];
    }
  });
  return {pick.evaluate(std::array{inputs[0], indices})[0], indices};
}

Inferred NonZero::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 1);
  if (!are_known(inputs, {0})) return {};
  const Tensor flags = convert(*inputs[0].constant, DataType::boolean);
  return one_output(DataType::int64,
                    {std::max(inputs[0].type->rank(), 1), std::ranges::count(flags.values<bool>(), true)});
}

std::vector<Tensor> NonZero::evaluate(Tensors inputs) const {
  Tensor output = Call(*this, inputs).make_output();
  const Tensor converted = convert(inputs[0], DataType::boolean);
  const std::span<const bool> flags = converted.values<bool>();
  const Shape& shape = inputs[0].shape();
  const Shape strides = dense_strides(shape);
  auto next = output.values<std::int64_t>().begin();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (std::int64_t i = 0; i < converted.size(); ++i) {
      if (flags[i]) *next++ = i / strides[axis] % shape[axis];
    }
  }
  return {output};
}

void NonMaxSuppression::fields(FieldVisitor& visit) {
  visit("center_boxes", center_boxes);
}

Inferred NonMaxSuppression::infer(Operands inputs) const {
  expect_inputs(inputs, 2, 5);
  check_boxes_and_scores(inputs);
  if (are_known(inputs, {2, 3, 4})) bounded(*this, inputs);
  return {};
}

std::vector<Tensor> NonMaxSuppression::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  return ListKeptBoxes().evaluate(bounded(*this, call.operands()).evaluate(inputs.first(2)));
}

Inferred BoundedNms::infer(Operands inputs) const {
  expect_inputs(inputs, 2, 2);
  check_boxes_and_scores(inputs);
  const Shape& scores = inputs[1].type->shape;
  return one_output(DataType::int32, {scores[0], scores[1], limit});
}

std::vector<Tensor> BoundedNms::evaluate(Tensors inputs) const {
  Tensor output = Call(*this, inputs).make_output();
  const std::span<std::int32_t> kept = output.values<std::int32_t>();
  std::ranges::fill(kept, -1);
  const std::int64_t classes = inputs[1].shape()[1];
  const std::int64_t count = inputs[1].shape()[2];
  for (std::int64_t row = 0; row * limit < output.size(); ++row) {
    suppress_class(*this, inputs[0].values<float>().data() + row / classes * count * 4,
                   inputs[1].values<float>().subspan(row * count, count), &kept[row * limit]);
  }
  return {output};
}

Inferred ListKeptBoxes::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_element(*inputs[0].type, DataType::int32, "kept boxes");
  expect_rank(*inputs[0].type, 3, 3, "kept boxes");
  return {};
}

std::vector<Tensor> ListKeptBoxes::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  const std::span<const std::int32_t> kept = inputs[0].values<std::int32_t>();
  const std::int64_t classes = inputs[0].shape()[1];
  const std::int64_t limit = inputs[0].shape()[2];
  Shape rows;
  for (std::int64_t list = 0; list * limit < std::ssize(kept); ++list) {
    for (const std::int32_t box : kept.subspan(list * limit, limit)) {
      if (box < 0) break;
      for (const std::int64_t field : {list / classes, list % classes, std::int64_t{box}})
        rows.push_back(field);
    }
  }
  return {make_tensor({static_cast<std::int64_t>(rows.size()) / 3, 3}, rows)};
}

}  // namespace boxkiln
