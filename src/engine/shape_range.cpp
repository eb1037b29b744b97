#include "engine/shape_range.h"

#include <algorithm>

#include "base/shape.h"
#include "base/text.h"

namespace boxkiln {

bool ShapeRange::contains(const Shape& shape) const {
  if (shape.size() != min.size()) return false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && min[axis] == 1 && max[axis] < 0) continue;
    if (shape[axis] >= 0 && (shape[axis] < min[axis] || (max[axis] >= 0 && shape[axis] > max[axis])))
      return false;
  }
  return true;
}

std::string ShapeRange::describe() const {
  return min == max ? to_string(min) : text("{} to {}", to_string(min), to_string(max));
}

bool has_free_size(const Shape& shape) {
  return std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; });
}

}  // namespace boxkiln
