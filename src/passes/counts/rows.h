#pragma once

#include "graph/ops/elementwise.h"
#include "passes/rewriter.h"

// A tensor whose length depends on data is written as KeptRows of one with room for the most rows possible.
// Each rule here moves a KeptRows past one of its readers, which then has fixed shapes and can run on a
// device. Where no rule fits, the KeptRows stays and runs on the host, so no row is ever lost.
namespace boxkiln::passes::counts {

/// Repeating work on empty rows pays only up to these sizes. Beyond them, it is planned for the true count.
inline constexpr std::int64_t kMostHeavyRows = 2048;
inline constexpr std::int64_t kMostNewElements = std::int64_t{1} << 24;

/// The inputs and attributes of a KeptRows. Rows that are not kept may hold anything, except that positions
/// `among` other rows are always in range.
struct Rows {
  ValueId flags = kNoValue;
  ValueId data = kNoValue;
  ValueId among = kNoValue;
  Shape shape;
  int axis = 0;
  bool leading = false;

  std::int64_t capacity() const { return shape[axis]; }
};

/// Empty unless a KeptRows makes the value.
std::optional<Rows> rows_of(const Rewriter& rewriter, ValueId value);
/// Whether `data_of` gives the numbers that the model means, at a fair price.
bool has_plain_data(const Rows& rows);

/// Writes the nodes that take the place of one node.
class RowWriter {
 public:
  RowWriter(Rewriter& rewriter, const Node& node) : rewriter_(rewriter), node_(node) {}

  template <class T>
  ValueId add(T op, std::vector<ValueId> inputs) {
    return rewriter_.add(node_.name, std::move(op), std::move(inputs));
  }
  ValueId apply(Function function, std::vector<ValueId> inputs);
  ValueId cast(ValueId value, DataType type);
  ValueId number(float value, DataType type = DataType::float32);
  ValueId integers(const Shape& values);
  ValueId reshape(ValueId value, const Shape& shape);
  ValueId expand(ValueId value, const Shape& shape);
  ValueId gather(ValueId data, ValueId positions, int axis);
  ValueId cut(ValueId value, int axis, std::int64_t start, std::int64_t count);

  /// All the rows, at their full shape.
  ValueId data_of(const Rows& rows);
  /// The same, with `other` in the rows that are not kept.
  ValueId filled(const Rows& rows, ValueId other);
  /// Makes these rows an output of the node. Returns true, for a rule to return.
  bool give(const Rows& rows, std::size_t output = 0);

 private:
  Rewriter& rewriter_;
  const Node& node_;
};

// The rules. Each is given a node with an output whose shape is not known.

/// Shape arithmetic whose result does not depend on a count after all.
bool fold_sizes(Rewriter& rewriter, const Node& node);
/// An operator that makes each row from the same row of its inputs.
bool pass_row_wise(Rewriter& rewriter, const Node& node);

bool bound_non_zero(Rewriter& rewriter, const Node& node);
bool bound_top_k(Rewriter& rewriter, const Node& node);
/// The column of boxes in the result of a NonMaxSuppression for one picture and one class.
bool bound_kept_boxes(Rewriter& rewriter, const Node& node);
bool take_first_rows(Rewriter& rewriter, const Node& node);
/// An If that only spares a NonMaxSuppression an empty list.
bool drop_empty_guard(Rewriter& rewriter, const Node& node);

bool gather_rows(Rewriter& rewriter, const Node& node);
/// Writing rows back to where a NonZero found them.
bool scatter_rows(Rewriter& rewriter, const Node& node);
bool join_rows(Rewriter& rewriter, const Node& node);
/// A Slice that takes joined rows apart again, by their counts.
bool take_joined_part(Rewriter& rewriter, const Node& node);
bool reduce_rows(Rewriter& rewriter, const Node& node);

}  // namespace boxkiln::passes::counts
