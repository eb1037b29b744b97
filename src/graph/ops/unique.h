#pragma once

#include "graph/op.h"

namespace boxkiln {

/// The distinct slices along an axis. Outputs: those; then as int64 where each first stands, which of them
/// each slice of the input is, and how often each occurs.
struct Unique final : Op {
  BOXKILN_OP(Unique);
  void fields(FieldVisitor& visit) override;

  std::int64_t axis = 0;
  bool sorted = true;  ///< Otherwise they come in the order in which they first occur.
};

}  // namespace boxkiln
