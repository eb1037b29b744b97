#pragma once

#include "graph/op.h"

namespace boxkiln {

/// Inputs: a map [N, C, H, W], and rows [R, 5] of image, x1, y1, x2, y2. Rounds each box to whole pixels and
/// gives the largest of each bin, [R, C, height, width]; 0 for a bin outside the map.
struct RoiPool final : Op {
  BOXKILN_OP(RoiPool);
  void fields(FieldVisitor& visit) override;

  std::int64_t height = 1;
  std::int64_t width = 1;
  float scale = 1;  ///< From boxes to the map.
};

}  // namespace boxkiln
