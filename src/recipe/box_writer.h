#pragma once

#include "graph/node_writer.h"
#include "recipe/grids.h"
#include "recipe/heads.h"

namespace boxkiln {

/// The arithmetic that heads share. Points and sizes are [B, A, 1, 2], so that broadcasting makes both
/// corners of a box in one element-wise step.
class BoxWriter : public NodeWriter {
 public:
  using NodeWriter::NodeWriter;

  /// Of rows [B, A, N]: one column as [B, A], or two as a point or a size.
  ValueId column(ValueId rows, std::int64_t index);
  ValueId pair(ValueId rows, std::int64_t first);
  ValueId positions(std::span<const Grid> grids);
  ValueId strides(std::span<const Grid> grids);
  ValueId corners(ValueId centre, ValueId size);
  /// From rows that begin with a centre and a size.
  ValueId corners(ValueId rows) { return corners(pair(rows, 0), pair(rows, 2)); }

  /// All but the boxes, from these columns.
  Candidates best_class(ValueId rows, std::int64_t begin, std::int64_t end);
  Candidates best_class(ValueId rows) { return best_class(rows, 0, width(rows)); }

  /// A score that is not finite becomes +infinity. It then wins every comparison, so the host gets to see it.
  ValueId expose_faults(ValueId scores);
  /// The probabilities, but NaN where the logits that they were made from are not finite.
  ValueId keep_faults(ValueId probabilities, ValueId logits);
  ValueId sigmoid(ValueId logits) { return keep_faults(apply(Function::sigmoid, {logits}), logits); }
};

}  // namespace boxkiln
