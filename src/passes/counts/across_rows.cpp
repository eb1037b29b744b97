#include <algorithm>
#include <array>
#include <cmath>

#include "base/convert.h"
#include "graph/operands.h"
#include "graph/ops/gather.h"
#include "graph/ops/reduce.h"
#include "graph/ops/roi_align.h"
#include "passes/counts/sizes.h"

namespace boxkiln::passes::counts {
namespace {

/// A value with a fixed shape counts as rows along `axis` with no flags.
std::optional<Rows> rows_along(const Rewriter& rewriter, ValueId value, std::int64_t axis) {
  std::optional<Rows> rows = rows_of(rewriter, value);
  if (!rows && rewriter.has_types(std::array{value})) {
    const Shape shape = rewriter.shape(value);
    rows = Rows{.data = value, .shape = shape, .axis = normalize_axis(axis, shape.size())};
  }
  if (!rows || rows->axis != normalize_axis(axis, rows->shape.size())) return {};
  return rows;
}

/// The positions of a Gather, or of a GatherND or ScatterND that names whole rows of the first axis.
std::optional<Rows> positions_of(const Rewriter& rewriter, ValueId value, bool has_coordinates) {
  std::optional<Rows> rows = rows_of(rewriter, value);
  if (!rows || !has_coordinates) return rows;
  if (rows->shape.back() != 1 || rows->axis + 1 == std::ssize(rows->shape)) return {};
  rows->shape.pop_back();
  return rows;
}

bool pool_alike(const RoiAlign& a, const RoiAlign& b) {
  return a.mode == b.mode && a.height == b.height && a.width == b.width && a.samples == b.samples &&
         a.aligned == b.aligned;
}

/// Boxes that were pooled level by level, and scattered into zeros, become one RoiAlign over a pyramid.
/// Gives kNoValue for anything else.
ValueId merge_pooling(Rewriter& rewriter, RowWriter& writer, const Rows& base, const Rows& updates) {
  const Node* added = rewriter.producer<RoiAlign>(updates.data);
  if (added == nullptr || added->as<RoiAlign>()->scales.size() != 1 || updates.axis != 0) return kNoValue;
  const auto choose = [&](ValueId data, ValueId other) {
    return writer.filled({.flags = updates.flags, .data = data, .shape = rewriter.shape(data)}, other);
  };
  if (rewriter.scalar(base.data) == 0) {
    // A box outside the map pools to zeros.
    constexpr float kFarOutside = -1e9F;
    std::vector<ValueId> inputs = added->inputs;
    inputs[RoiAlign::kBoxes] = choose(inputs[RoiAlign::kBoxes], writer.number(kFarOutside));
    return writer.add(*added->as<RoiAlign>(), inputs);
  }
  const Node* earlier = rewriter.producer<RoiAlign>(base.data);
  if (earlier == nullptr || !pool_alike(*earlier->as<RoiAlign>(), *added->as<RoiAlign>()) ||
      rewriter.shape(earlier->inputs[0])[0] != rewriter.shape(added->inputs[0])[0])
    return kNoValue;
  RoiAlign op = *earlier->as<RoiAlign>();
  std::vector<ValueId> inputs = earlier->inputs;
  inputs.resize(RoiAlign::map_input(op.scales.size()), kNoValue);
  const auto wide = [&](ValueId value) { return writer.cast(value, DataType::int64); };
  const auto level = static_cast<float>(op.scales.size());
  const ValueId levels = op.scales.size() == 1
                             ? writer.number(0, DataType::int64)
                             : writer.apply(Function::min, {wide(inputs[RoiAlign::kLevels]),
                                                            writer.number(level - 1, DataType::int64)});
  inputs[RoiAlign::kLevels] =
      writer.apply(Function::where, {updates.flags, writer.number(level, DataType::int64), levels});
  inputs[RoiAlign::kBoxes] = choose(added->inputs[RoiAlign::kBoxes], inputs[RoiAlign::kBoxes]);
  inputs[RoiAlign::kImages] = choose(wide(added->inputs[RoiAlign::kImages]), wide(inputs[RoiAlign::kImages]));
  inputs.push_back(added->inputs[RoiAlign::kFirstMap]);
  op.scales.push_back(added->as<RoiAlign>()->scales[0]);
  return writer.add(op, inputs);
}

}  // namespace

bool gather_rows(Rewriter& rewriter, const Node& node) {
  const auto* gather = node.as<Gather>();
  const auto* by_coordinates = node.as<GatherND>();
  if (gather == nullptr && (by_coordinates == nullptr || by_coordinates->batch_axes != 0)) return false;
  std::optional<Rows> positions = positions_of(rewriter, node.inputs[1], gather == nullptr);
  if (!positions) return false;
  const std::optional<Rows> source =
      rows_along(rewriter, node.inputs[0], gather != nullptr ? gather->axis : 0);
  if (!source || source->flags != positions->among || element_count(source->shape) == 0) return false;

  Rows rows{.flags = positions->flags,
            .among = source->among,
            .shape = source->shape,
            .axis = source->axis + positions->axis,
            .leading = positions->leading};
  rows.shape.insert(rows.shape.erase(rows.shape.begin() + source->axis), positions->shape.begin(),
                    positions->shape.end());
  RowWriter writer(rewriter, node);
  if (positions->data == kNoValue && positions->shape == Shape{source->capacity()}) {
    rows.data = source->data;
    return writer.give(rows);
  }
  if (element_count(rows.shape) > std::max(kMostNewElements, element_count(source->shape))) return false;
  if (positions->data != kNoValue) {
    Rows given = *rows_of(rewriter, node.inputs[1]);
    positions->data = writer.reshape(writer.data_of(given), positions->shape);
  }
  ValueId list = writer.data_of(*positions);
  if (positions->among == kNoValue)
    list = writer.filled(*positions, writer.number(0, rewriter.type(list).element));
  const bool lists_positions = source->data == kNoValue && source->shape.size() == 1;
  if (lists_positions) {
    // Rows that are not kept may name the last one as -1.
    rows.data = writer.apply(Function::max, {list, writer.number(0, DataType::int64)});
  } else {
    rows.data = writer.gather(writer.data_of(*source), list, source->axis);
  }
  return writer.give(rows);
}

bool scatter_rows(Rewriter& rewriter, const Node& node) {
  const auto* by_element = node.as<ScatterElements>();
  const auto* by_coordinates = node.as<ScatterND>();
  if (by_element == nullptr && by_coordinates == nullptr) return false;
  if ((by_element != nullptr ? by_element->mode : by_coordinates->mode) != ScatterMode::replace) return false;
  const std::optional<Rows> positions = positions_of(rewriter, node.inputs[1], by_element == nullptr);
  const std::optional<Rows> updates = rows_of(rewriter, node.inputs[2]);
  if (!positions || !updates || positions->data != kNoValue || positions->flags != updates->flags)
    return false;
  std::optional<Rows> base =
      rows_along(rewriter, node.inputs[0], by_element != nullptr ? by_element->axis : 0);
  if (!base || base->flags != positions->among || !has_plain_data(*base) || !has_plain_data(*updates))
    return false;
  if (updates->shape != base->shape || updates->axis != base->axis || positions->axis != base->axis ||
      positions->shape != (by_element != nullptr ? base->shape : Shape{base->capacity()}))
    return false;
  RowWriter writer(rewriter, node);
  const ValueId pooled = base->data == kNoValue ? kNoValue : merge_pooling(rewriter, writer, *base, *updates);
  base->data = pooled != kNoValue
                   ? pooled
                   : writer.filled(*updates, base->data != kNoValue ? base->data : writer.data_of(*base));
  return base->flags == kNoValue ? rewriter.replace(node, base->data) : writer.give(*base);
}

bool join_rows(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<Concat>();
  if (op == nullptr) return false;
  if (node.inputs.size() == 1 && rows_of(rewriter, node.inputs[0]))
    return rewriter.replace(node, node.inputs[0]);
  std::vector<Rows> parts;
  for (const ValueId value : node.inputs) {
    const std::optional<Rows> part = rows_along(rewriter, value, op->axis);
    if (!part || !has_plain_data(*part)) return false;
    parts.push_back(*part);
  }
  RowWriter writer(rewriter, node);
  std::vector<ValueId> flags;
  std::vector<ValueId> data;
  for (const Rows& part : parts) {
    flags.push_back(part.flags != kNoValue
                        ? part.flags
                        : writer.expand(writer.number(1, DataType::boolean), {part.capacity()}));
    data.push_back(writer.data_of(part));
  }
  const ValueId joined = writer.add(*op, data);
  return writer.give({.flags = writer.add(Concat(), flags),
                      .data = joined,
                      .shape = rewriter.shape(joined),
                      .axis = parts[0].axis});
}

bool take_joined_part(Rewriter& rewriter, const Node& node) {
  enum Input { kData, kStart, kEnd, kAxis, kStep };
  std::optional<Rows> rows =
      node.as<Slice>() != nullptr ? rows_of(rewriter, node.inputs[kData]) : std::nullopt;
  if (!rows || !has_plain_data(*rows)) return false;
  const auto is = [&](Input setting, std::int64_t wanted, std::int64_t otherwise) {
    if (node.input(setting) == kNoValue) return wanted == otherwise;
    const std::optional<Size> size = size_of(rewriter, node.input(setting));
    return size && size->is_fixed() && size->factor == wanted;
  };
  const auto terms = [&](Input bound) {
    const std::optional<Size> size = size_of(rewriter, node.inputs[bound]);
    return size ? size->terms() : std::nullopt;
  };
  const std::optional<std::vector<ValueId>> before = terms(kStart);
  const std::vector<ValueId> parts = parts_of(rewriter, rows->flags);
  if (!is(kAxis, rows->axis, 0) || !is(kStep, 1, 1) || !before || before->size() >= parts.size())
    return false;
  const auto part = parts.begin() + std::ssize(*before);
  if (*before != std::vector(parts.begin(), part) || terms(kEnd) != std::vector(parts.begin(), part + 1))
    return false;

  std::int64_t start = 0;
  for (const ValueId flags : *before) start += rewriter.shape(flags)[0];
  const std::int64_t capacity = rewriter.shape(*part)[0];
  RowWriter writer(rewriter, node);
  rows->data = writer.cut(writer.data_of(*rows), rows->axis, start, capacity);
  rows->flags = *part;
  rows->shape[rows->axis] = capacity;
  return writer.give(*rows);
}

bool reduce_rows(Rewriter& rewriter, const Node& node) {
  using Mode = Reduce::Mode;
  const auto* op = node.as<Reduce>();
  if (op == nullptr || (op->mode != Mode::max && op->mode != Mode::min && op->mode != Mode::sum))
    return false;
  std::optional<Rows> rows = rows_of(rewriter, node.inputs[0]);
  const Tensor given_axes = rewriter.constant(node.input(1));
  if (!rows || rows->data == kNoValue || (node.input(1) != kNoValue && !given_axes)) return false;
  const TensorType type{rewriter.type(rows->data).element, rows->shape};
  if (type.element != DataType::float32) return false;
  const TensorType axes_type = type_of(given_axes);
  const std::vector<int> axes =
      op->resolve(std::array{Operand{&type}, given_axes ? Operand{&axes_type, &given_axes} : Operand{}});
  Shape others(axes.begin(), axes.end());
  if (std::erase(others, rows->axis) == 0) return false;

  RowWriter writer(rewriter, node);
  if (!others.empty()) {
    // Within rows first, since those can be taken side by side.
    Reduce within;
    within.mode = op->mode;
    rows->data = writer.add(within, {writer.data_of(*rows), writer.integers(others)});
    rows->shape = rewriter.shape(rows->data);
  }
  const float neutral = op->mode == Mode::sum ? 0 : op->mode == Mode::max ? -INFINITY : INFINITY;
  return rewriter.replace(node,
                          writer.add(*op, {writer.filled(*rows, writer.number(neutral)), node.input(1)}));
}

}  // namespace boxkiln::passes::counts
