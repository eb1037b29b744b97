#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/convert.h"
#include "graph/ops/gather.h"
#include "graph/ops/reshape.h"
#include "graph/ops/selection.h"
#include "passes/counts/sizes.h"
#include "passes/patterns.h"

namespace boxkiln::passes::counts {
namespace {

bool has_type(const Rewriter& rewriter, ValueId value) {
  return rewriter.has_types(std::array{value});
}

bool is_list(const Shape& shape, int axis) {
  return element_count(shape) == shape[axis];
}

/// Empty unless the value is a constant with one element.
std::optional<std::int64_t> integer(const Rewriter& rewriter, ValueId value) {
  const Tensor tensor = rewriter.constant(value);
  return tensor.size() == 1 ? std::optional(to_integers(tensor)[0]) : std::nullopt;
}

/// The bounds of a Slice along one axis, with a step of one.
struct Cut {
  std::int64_t start;
  std::int64_t end;
  std::int64_t axis;
};

std::optional<Cut> cut_of(const Rewriter& rewriter, const Node& node) {
  if (node.as<Slice>() == nullptr) return {};
  const auto setting = [&](std::size_t index, std::int64_t otherwise) {
    return node.input(index) == kNoValue ? otherwise : integer(rewriter, node.input(index));
  };
  const auto start = setting(1, 0);
  const auto end = setting(2, 0);
  const auto axis = setting(3, 0);
  if (!start || !end || !axis || setting(4, 1) != 1) return {};
  return Cut{*start, *end, *axis};
}

/// The shape of one row of what the node takes from rows of picture, class and box, if that is the box.
std::optional<Shape> box_column(const Rewriter& rewriter, const Node& node) {
  const auto is_last = [](std::int64_t position, std::int64_t size) {
    return position == size - 1 || position == -1;
  };
  if (const auto* op = node.as<Gather>()) {
    const std::optional<std::int64_t> column = integer(rewriter, node.inputs[1]);
    if (column && is_last(op->axis, 2) && is_last(*column, 3)) return rewriter.shape(node.inputs[1]);
  }
  const std::optional<Cut> cut = cut_of(rewriter, node);
  if (cut && is_last(cut->axis, 2) && is_last(cut->start, 3) && cut->end >= 3) return Shape{1};
  return {};
}

/// Empty unless the node's settings are constants, and let it keep a box.
std::optional<BoundedNms> bounded_form(const Rewriter& rewriter, const Node& node, std::int64_t boxes) {
  enum Input { kLimit = 2, kIouThreshold, kScoreThreshold };
  const auto threshold = [&](Input setting, float otherwise) {
    return node.input(setting) == kNoValue ? otherwise : rewriter.scalar(node.input(setting));
  };
  const std::optional<std::int64_t> limit = integer(rewriter, node.input(kLimit));
  const std::optional<float> iou = threshold(kIouThreshold, 0);
  const std::optional<float> score = threshold(kScoreThreshold, -INFINITY);
  if (!limit || *limit <= 0 || !iou || *iou < 0 || *iou > 1 || !score) return {};
  BoundedNms op;
  op.center_boxes = node.as<NonMaxSuppression>()->center_boxes;
  op.limit = std::min(*limit, boxes);
  op.iou_threshold = *iou;
  op.score_threshold = *score;
  return op;
}

/// `rows` has the shape, and what the positions are among. The -1 that ends the list is in range too.
bool give_kept_boxes(RowWriter& writer, const BoundedNms& op, std::vector<ValueId> inputs, Rows rows) {
  const ValueId list = writer.reshape(writer.add(op, std::move(inputs)), {op.limit});
  rows.flags = writer.apply(Function::greater_equal, {list, writer.number(0, DataType::int32)});
  rows.shape[rows.axis] = op.limit;
  rows.data = writer.reshape(writer.cast(list, DataType::int64), rows.shape);
  rows.leading = true;
  return writer.give(rows);
}

/// The BoundedNms whose list a value holds, in any shape and type.
const Node* suppression_behind(const Rewriter& rewriter, ValueId value) {
  const Node* node = rewriter.producer(value);
  while (node != nullptr && (node->as<Reshape>() != nullptr || node->as<Squeeze>() != nullptr ||
                             node->as<Unsqueeze>() != nullptr || computes(*node, Function::cast))) {
    if (computes(*node, Function::cast) && node->as<Pointwise>()->to != DataType::int64) return nullptr;
    node = rewriter.producer(node->inputs[0]);
  }
  return node != nullptr && node->as<BoundedNms>() != nullptr ? node : nullptr;
}

}  // namespace

bool bound_non_zero(Rewriter& rewriter, const Node& node) {
  if (node.as<NonZero>() == nullptr) return false;
  const ValueId input = node.inputs[0];
  const std::optional<Rows> rows = rows_of(rewriter, input);
  if (rows ? !has_plain_data(*rows) : !has_type(rewriter, input)) return false;
  const Shape shape = rows ? rows->shape : rewriter.shape(input);
  if (shape.size() != 1 || shape[0] == 0) return false;
  RowWriter writer(rewriter, node);
  const ValueId flags = writer.cast(rows ? writer.data_of(*rows) : input, DataType::boolean);
  return writer.give({.flags = rows ? writer.apply(Function::logical_and, {rows->flags, flags}) : flags,
                      .among = rows ? rows->flags : kNoValue,
                      .shape = {1, shape[0]},
                      .axis = 1});
}

bool bound_top_k(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<TopK>();
  const std::optional<Rows> rows = op != nullptr ? rows_of(rewriter, node.inputs[0]) : std::nullopt;
  if (!rows || rows->data == kNoValue || rewriter.type(rows->data).element != DataType::float32) return false;
  if (normalize_axis(op->axis, rows->shape.size()) != rows->axis || !is_list(rows->shape, rows->axis))
    return false;
  const std::optional<Size> count = size_of(rewriter, node.inputs[1]);
  if (!count || count->flags != rows->flags || count->factor != 1 ||
      (count->form != Size::Form::plain && count->form != Size::Form::capped))
    return false;
  const std::int64_t k =
      std::min(rows->capacity(), count->form == Size::Form::capped ? count->most : INT64_MAX);

  RowWriter writer(rewriter, node);
  // A row that is kept must beat those that are not, even if its own value is infinite.
  const float worst = op->largest ? -INFINITY : INFINITY;
  const ValueId data = writer.data_of(*rows);
  Rows keys = *rows;
  keys.data = writer.apply(op->largest ? Function::max : Function::min,
                           {data, writer.number(std::nextafter(worst, 0.0F))});
  const ValueId padding = writer.number(worst);
  const std::vector<ValueId> ranked =
      rewriter.add_node(node.name, node.op, {writer.filled(keys, padding), writer.integers({k})}, 2);
  const ValueId positions = ranked[1];
  const ValueId is_padding = writer.apply(Function::equal, {writer.reshape(ranked[0], {k}), padding});
  const ValueId list = writer.reshape(positions, {k});
  Rows best{.flags = writer.apply(Function::logical_not, {is_padding}),
            .data = writer.gather(data, list, rows->axis),
            .shape = rewriter.shape(positions),
            .axis = rows->axis,
            .leading = true};
  writer.give(best, 0);
  best.data = positions;
  best.among = rows->flags;
  return writer.give(best, 1);
}

bool bound_kept_boxes(Rewriter& rewriter, const Node& node) {
  const Node* suppression = rewriter.producer<NonMaxSuppression>(node.input(0));
  if (suppression == nullptr || !rewriter.used_once(node.inputs[0])) return false;
  std::optional<Shape> shape = box_column(rewriter, node);
  const std::optional<Rows> boxes = rows_of(rewriter, suppression->inputs[0]);
  const std::optional<Rows> scores = rows_of(rewriter, suppression->inputs[1]);
  if (!shape || !boxes || !scores || boxes->flags != scores->flags || scores->data == kNoValue) return false;
  const std::int64_t capacity = scores->capacity();
  if (boxes->shape != Shape{1, capacity, 4} || boxes->axis != 1 || scores->shape != Shape{1, 1, capacity} ||
      scores->axis != 2)
    return false;
  const std::optional<BoundedNms> op = bounded_form(rewriter, *suppression, capacity);
  if (!op || rewriter.type(scores->data).element != DataType::float32) return false;
  RowWriter writer(rewriter, node);
  shape->insert(shape->begin(), op->limit);
  // No threshold lets minus infinity pass.
  return give_kept_boxes(writer, *op,
                         {writer.data_of(*boxes), writer.filled(*scores, writer.number(-INFINITY))},
                         {.among = scores->flags, .shape = *shape});
}

bool take_first_rows(Rewriter& rewriter, const Node& node) {
  const std::optional<Cut> cut = cut_of(rewriter, node);
  std::optional<Rows> rows = cut ? rows_of(rewriter, node.inputs[0]) : std::nullopt;
  if (!cut || !rows || !rows->leading || rows->data == kNoValue || cut->start != 0 || cut->end <= 0 ||
      normalize_axis(cut->axis, rows->shape.size()) != rows->axis)
    return false;
  const std::int64_t count = std::min(cut->end, rows->capacity());
  RowWriter writer(rewriter, node);
  const Node* suppression = suppression_behind(rewriter, rows->data);
  if (suppression != nullptr && rows->among != kNoValue && is_list(rows->shape, rows->axis)) {
    // It can stop as soon as it has that many.
    BoundedNms shorter = *suppression->as<BoundedNms>();
    shorter.limit = count;
    return give_kept_boxes(writer, shorter, suppression->inputs, *rows);
  }
  rows->data = writer.cut(writer.data_of(*rows), rows->axis, 0, count);
  rows->flags = writer.cut(rows->flags, 0, 0, count);
  rows->shape[rows->axis] = count;
  return writer.give(*rows);
}

}  // namespace boxkiln::passes::counts
