#pragma once

#include <span>
#include <string>

#include "boxkiln/tensor.h"

namespace boxkiln {

/// The shapes that one input may take. All three have the same rank.
struct ShapeRange {
  Shape tuned;  ///< -1 where no size was chosen.
  Shape min;
  Shape max;  ///< -1 where there is no bound.

  bool operator==(const ShapeRange&) const = default;
  /// Free sizes in `shape` are let through, and so is 0 on an axis that has no bounds.
  bool contains(const Shape& shape) const;
  /// "1x3x640x640", or "1x3x32x32 to 4x3x?x?".
  std::string describe() const;
};

bool has_free_size(const Shape& shape);

}  // namespace boxkiln
