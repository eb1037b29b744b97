#pragma once

#include "graph/graph.h"
#include "graph/ops/elementwise.h"

namespace boxkiln {

/// Appends nodes to a graph. Unless they are given an axis, operators work on the last one.
class NodeWriter {
 public:
  /// The names of the nodes begin with `scope`.
  explicit NodeWriter(Graph& graph, std::string scope = "recipe") : graph_(graph), scope_(std::move(scope)) {}

  Shape shape(ValueId value) const { return graph_.shape(value); }
  DataType element(ValueId value) const { return graph_.type(value).element; }
  std::int64_t width(ValueId value) const { return graph_.shape(value).back(); }

  ValueId constant(Shape shape, const std::vector<float>& values);
  ValueId scalar(float value) { return constant({}, {value}); }
  ValueId constant(Tensor tensor);
  /// An int64 list, and an int64 scalar.
  ValueId integers(const Shape& values);
  ValueId integer(std::int64_t value);

  ValueId apply(Function function, std::vector<ValueId> inputs);
  ValueId add(ValueId a, ValueId b) { return apply(Function::add, {a, b}); }
  ValueId mul(ValueId a, ValueId b) { return apply(Function::mul, {a, b}); }
  ValueId sub(ValueId a, ValueId b) { return apply(Function::sub, {a, b}); }
  ValueId where(ValueId condition, ValueId a, ValueId b) { return apply(Function::where, {condition, a, b}); }
  ValueId clip(ValueId value, float least, float most) {
    return node(Pointwise(Function::clip, least, most), {value});
  }
  /// The value itself if it is known to have that type.
  ValueId cast(ValueId value, DataType type = DataType::float32);

  ValueId reshape(ValueId value, const Shape& shape);
  ValueId transpose(ValueId value, Shape permutation);
  ValueId expand(ValueId value, const Shape& shape);
  ValueId slice(ValueId value, std::int64_t axis, std::int64_t begin, std::int64_t end);
  ValueId columns(ValueId value, std::int64_t begin, std::int64_t end);
  ValueId reorder(ValueId value, const Shape& columns);
  /// Fails when it runs unless the widths add up.
  std::vector<ValueId> split(ValueId value, const Shape& widths);
  ValueId concat(const std::vector<ValueId>& parts, std::int64_t axis);
  /// Joins tensors of [B, rows, ...] along their rows.
  ValueId join_rows(const std::vector<ValueId>& parts) { return concat(parts, 1); }
  /// GatherElements.
  ValueId pick(ValueId value, ValueId positions, std::int64_t axis);

  ValueId softmax(ValueId value);
  ValueId sum(ValueId value);
  ValueId largest(ValueId value);
  ValueId position_of_largest(ValueId value);
  /// The largest values and their int64 positions.
  std::pair<ValueId, ValueId> top_k(ValueId value, std::int64_t count);

  /// Any operator with one output.
  template <class T>
  ValueId node(T op, std::vector<ValueId> inputs) {
    const std::string name = next_name(op.kind());
    return graph_.add(name, std::move(op), std::move(inputs));
  }

 private:
  std::string next_name(std::string_view kind) const;

  Graph& graph_;
  std::string scope_;
};

}  // namespace boxkiln
