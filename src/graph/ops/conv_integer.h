#pragma once

#include "graph/ops/window.h"

namespace boxkiln {

/// A convolution of 8-bit integers with exact int32 sums. Inputs: data, weights, and optionally the zero
/// point of each; that of the weights may have one entry for each filter.
struct ConvInteger final : Op {
  BOXKILN_OP(ConvInteger);
  void fields(FieldVisitor& visit) override;
  WindowGeometry geometry(Operands inputs) const;

  Window window;
  std::int64_t groups = 1;
};

}  // namespace boxkiln
