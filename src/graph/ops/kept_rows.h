#pragma once

#include "graph/op.h"

namespace boxkiln {

/// The rows, along one axis, of a tensor of fixed shape that a list of flags keeps. Only passes make it.
struct KeptRows final : Op {
  BOXKILN_OP(KeptRows);

  enum Input {
    kFlags,
    kData,  ///< Broadcast to `shape`. If it is left out, each element is the position of its row.
    /// If given, elements are positions in this other list of flags, and come out as positions among the rows
    /// that it keeps.
    kAmong,
  };

  Shape shape;
  int axis = 0;
  /// The flags are known to keep only the first rows.
  bool leading = false;
};

/// An int64 tensor in which each element is its own position along an axis.
Tensor positions_along(const Shape& shape, int axis);

}  // namespace boxkiln
