#pragma once

#include "graph/ops/pool.h"

namespace boxkiln {

/// Where in the whole input each window has its first largest element, as int64.
struct MaxPoolIndices final : Op {
  BOXKILN_OP(MaxPoolIndices);
  void fields(FieldVisitor& visit) override;

  Pool pool;
  bool column_major = false;  ///< Within a channel, the first spatial axis varies fastest.
};

}  // namespace boxkiln
