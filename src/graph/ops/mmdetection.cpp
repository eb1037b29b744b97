#include "graph/ops/mmdetection.h"

#include <cmath>

#include "graph/operands.h"
#include "graph/ops/movement.h"
#include "graph/ops/selection.h"

namespace boxkiln {

void RunningMax::fields(FieldVisitor& visit) {
  visit("axis", axis);
  visit("reverse", reverse);
}

std::vector<DataType> RunningMax::output_elements() const {
  return {DataType::float32};
}

void RunningMax::check(Operands inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_floats(inputs);
  normalize_axis(axis, inputs[0].type->shape.size());
}

std::vector<ValueId> RunningMax::expand(NodeWriter& nodes, std::span<const ValueId> inputs) const {
  const Shape shape = nodes.shape(inputs[0]);
  const std::int64_t length = shape[normalize_axis(axis, shape.size())];
  ValueId result = nodes.apply(Function::identity, {inputs[0]});
  Pad repeat_edge;
  repeat_edge.mode = Pad::Mode::edge;
  // Each round doubles how far back every element has looked.
  for (std::int64_t reach = 1; reach < length; reach *= 2) {
    const std::int64_t begin = reverse ? reach : 0;
    const ValueId rest = nodes.slice(result, axis, begin, begin + length - reach);
    const ValueId shifted = nodes.node(
        repeat_edge, {rest, nodes.integers({reach - begin, begin}), kNoValue, nodes.integers({axis})});
    result = nodes.apply(Function::max, {result, shifted});
  }
  return {result};
}

void GatherRows::fields(FieldVisitor& visit) {
  visit("element", element);
}

std::vector<DataType> GatherRows::output_elements() const {
  return {element};
}

void GatherRows::check(Operands inputs) const {
  expect_inputs(inputs, 2, 2);
  expect_enum(element, kLastDataType, "element type");
  const TensorType& data = *inputs[0].type;
  const TensorType& positions = *inputs[1].type;
  expect_element(data, element, "data");
  expect_indices(positions, "indices");
  if (positions.rank() == 0 || positions.rank() > data.rank() ||
      !std::equal(positions.shape.begin(), positions.shape.end() - 1, data.shape.begin())) {
    fail_input("indices of shape {} do not suit data of shape {}", to_string(positions.shape),
               to_string(data.shape));
  }
}

std::vector<ValueId> GatherRows::expand(NodeWriter& nodes, std::span<const ValueId> inputs) const {
  Shape output = nodes.shape(inputs[0]);
  Shape column = nodes.shape(inputs[1]);
  const std::int64_t axis = std::ssize(column) - 1;
  output[axis] = column[axis];
  column.resize(output.size(), 1);
  return {nodes.pick(inputs[0], nodes.expand(nodes.reshape(inputs[1], column), output), axis)};
}

void GridPriors::fields(FieldVisitor& visit) {
  visit("stride_y", stride_y);
  visit("stride_x", stride_x);
}

std::vector<DataType> GridPriors::output_elements() const {
  return {DataType::float32};
}

void GridPriors::check(Operands inputs) const {
  expect_inputs(inputs, 3, 3);
  expect_floats(inputs.first(1));
  const Shape& anchors = inputs[0].type->shape;
  if (anchors.size() != 2 || anchors[1] != 4) {
    fail_input("anchors of shape {} are not rows of four corners", to_string(anchors));
  }
  expect_rank(*inputs[1].type, 1, 1, "list of rows");
  expect_rank(*inputs[2].type, 1, 1, "list of columns");
  if (stride_y < 1 || stride_x < 1) fail_input("strides must be positive, not {} and {}", stride_y, stride_x);
}

std::vector<ValueId> GridPriors::expand(NodeWriter& nodes, std::span<const ValueId> inputs) const {
  const auto shifts = [&](ValueId list, Shape shape, const std::vector<float>& step) {
    shape[0] = nodes.width(list);
    const ValueId cells = nodes.constant(convert(integer_list(first_integers(shape[0])), DataType::float32));
    return nodes.mul(nodes.reshape(cells, shape), nodes.constant({4}, step));
  };
  const auto x = static_cast<float>(stride_x);
  const auto y = static_cast<float>(stride_y);
  const ValueId first_row = nodes.add(inputs[0], shifts(inputs[2], {0, 1, 1}, {x, 0, x, 0}));
  return {nodes.reshape(nodes.add(first_row, shifts(inputs[1], {0, 1, 1, 1}, {0, y, 0, y})), {-1, 4})};
}

void PaddedNms::fields(FieldVisitor& visit) {
  visit("center_boxes", center_boxes);
  visit("limit", limit);
  visit("iou_threshold", iou_threshold);
  visit("score_threshold", score_threshold);
}

std::vector<DataType> PaddedNms::output_elements() const {
  return {DataType::int64};
}

void PaddedNms::check(Operands inputs) const {
  BoundedNms().infer(inputs);
  if (limit < 0) fail_input("it cannot keep {} boxes of each class", limit);
  if (!(iou_threshold >= 0 && iou_threshold <= 1) || std::isnan(score_threshold)) {
    fail_input("thresholds {} for the IoU and {} for scores make no sense", iou_threshold, score_threshold);
  }
}

std::vector<ValueId> PaddedNms::expand(NodeWriter& nodes, std::span<const ValueId> inputs) const {
  const Shape scores = nodes.shape(inputs[1]);
  if (element_count(scores) == 0) return {nodes.constant(Tensor(DataType::int64, {0, 3}))};
  BoundedNms op;
  op.center_boxes = center_boxes;
  op.limit = limit == 0 ? scores[2] : std::min(limit, scores[2]);
  op.iou_threshold = iou_threshold;
  op.score_threshold = score_threshold;
  const ValueId kept =
      nodes.cast(nodes.reshape(nodes.node(op, {inputs[0], inputs[1]}), {-1}), DataType::int64);
  const ValueId none = nodes.integer(-1);
  // Ties keep their order, so this only moves the gaps to the end.
  const ValueId is_real = nodes.cast(nodes.apply(Function::greater, {kept, none}));
  const ValueId places = nodes.top_k(is_real, nodes.width(kept)).second;
  const auto column = [&](ValueId list) { return nodes.reshape(list, {-1, 1}); };
  const ValueId boxes = column(nodes.pick(kept, places, 0));
  const ValueId lists = column(nodes.apply(Function::div, {places, nodes.integer(op.limit)}));
  const ValueId classes = nodes.integer(scores[1]);
  const ValueId rows = nodes.concat(
      {nodes.apply(Function::div, {lists, classes}), nodes.apply(Function::mod, {lists, classes}), boxes}, 1);
  return {nodes.where(nodes.apply(Function::greater, {boxes, none}), rows, none)};
}

void DetectionRows::fields(FieldVisitor& visit) {
  suppression.fields(visit);
  visit("classes", classes);
  visit("clip", clip);
}

std::vector<DataType> DetectionRows::output_elements() const {
  return {DataType::float32, DataType::int32, DataType::int32};
}

void DetectionRows::check(Operands inputs) const {
  expect_inputs(inputs, 2, 2);
  expect_floats(inputs);
  const Shape& boxes = inputs[0].type->shape;
  const Shape& scores = inputs[1].type->shape;
  const auto has_sets = [&](std::int64_t sets) { return boxes == Shape{scores[0], scores[1], sets, 4}; };
  if (scores.size() != 3 || scores[2] != classes || !(has_sets(1) || has_sets(classes))) {
    fail_input("boxes of shape {0} and scores of shape {1} are not [N, P, 1 or {2}, 4] and [N, P, {2}]",
               to_string(boxes), to_string(scores), classes);
  }
}

std::vector<ValueId> DetectionRows::expand(NodeWriter& nodes, std::span<const ValueId> inputs) const {
  const ClassSuppression::Rows rows = suppression.write(nodes, inputs[0], inputs[1]);
  const ValueId boxes = clip ? nodes.clip(rows.boxes, 0, 1) : rows.boxes;
  return {nodes.concat({boxes, nodes.reshape(rows.scores, {0, 0, 1})}, 2), rows.classes, rows.indices};
}

}  // namespace boxkiln
