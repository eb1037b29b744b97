#include "passes/counts/rows.h"

#include "base/convert.h"
#include "graph/ops/gather.h"
#include "graph/ops/kept_rows.h"

namespace boxkiln::passes::counts {

std::optional<Rows> rows_of(const Rewriter& rewriter, ValueId value) {
  const Node* node = rewriter.producer<KeptRows>(value);
  if (node == nullptr) return {};
  const KeptRows& op = *node->as<KeptRows>();
  return Rows{node->input(KeptRows::kFlags),
              node->input(KeptRows::kData),
              node->input(KeptRows::kAmong),
              op.shape,
              op.axis,
              op.leading};
}

bool has_plain_data(const Rows& rows) {
  constexpr std::int64_t kMostListedPositions = std::int64_t{1} << 20;
  return rows.among == kNoValue &&
         (rows.data != kNoValue || element_count(rows.shape) <= kMostListedPositions);
}

ValueId RowWriter::apply(Function function, std::vector<ValueId> inputs) {
  return add(Pointwise(function), std::move(inputs));
}

ValueId RowWriter::cast(ValueId value, DataType type) {
  Pointwise op(Function::cast);
  op.to = type;
  return rewriter_.type(value).element == type ? value : add(op, {value});
}

ValueId RowWriter::number(float value, DataType type) {
  return rewriter_.add_constant(node_.name, convert(make_tensor<float>({}, {value}), type));
}

ValueId RowWriter::integers(const Shape& values) {
  return rewriter_.add_integers(node_.name, values);
}

ValueId RowWriter::reshape(ValueId value, const Shape& shape) {
  return rewriter_.reshape(node_.name, value, shape);
}

ValueId RowWriter::expand(ValueId value, const Shape& shape) {
  return rewriter_.shape(value) == shape ? value : add(Expand(), {value, integers(shape)});
}

ValueId RowWriter::gather(ValueId data, ValueId positions, int axis) {
  Gather op;
  op.axis = axis;
  return add(op, {data, positions});
}

ValueId RowWriter::cut(ValueId value, int axis, std::int64_t start, std::int64_t count) {
  return add(Slice(), {value, integers({start}), integers({start + count}), integers({axis})});
}

ValueId RowWriter::data_of(const Rows& rows) {
  return rows.data != kNoValue ? expand(rows.data, rows.shape)
                               : rewriter_.add_constant(node_.name, positions_along(rows.shape, rows.axis));
}

ValueId RowWriter::filled(const Rows& rows, ValueId other) {
  Shape line(rows.shape.size(), 1);
  line[rows.axis] = rows.capacity();
  return apply(Function::where, {reshape(rows.flags, line), data_of(rows), other});
}

bool RowWriter::give(const Rows& rows, std::size_t output) {
  if (output >= node_.outputs.size() || node_.outputs[output] == kNoValue) return true;
  KeptRows op;
  op.shape = rows.shape;
  op.axis = rows.axis;
  op.leading = rows.leading;
  return rewriter_.replace(node_.outputs[output], add(op, {rows.flags, rows.data, rows.among}));
}

}  // namespace boxkiln::passes::counts
