#pragma once

#include "base/shape.h"

// How the reference implementations walk tensors.
namespace boxkiln {

/// For each axis of a walk, what each position along it adds to an element's offset.
using Offsets = std::vector<Shape>;

/// In Offsets, a position with no element. Any sum that holds it is negative.
inline constexpr std::int64_t kOutside = -(std::int64_t{1} << 48);

/// Position i of an axis adds i times its stride.
Offsets strided_offsets(const Shape& shape, const Shape& strides);
/// Walks `to`, giving offsets into a dense tensor of shape `from` that broadcasts to it.
Offsets broadcast_offsets(const Shape& from, const Shape& to);

/// Calls `action(offset)` for every position, in row-major order.
template <class Action>
void for_each_offset(std::span<const Shape> offsets, Action&& action, std::int64_t base = 0) {
  if (offsets.empty()) {
    action(base);
  } else if (offsets.size() == 1) {
    for (const std::int64_t offset : offsets[0]) action(base + offset);
  } else {
    for (const std::int64_t offset : offsets[0]) for_each_offset(offsets.subspan(1), action, base + offset);
  }
}

/// Fills `output` in order with the elements of `input` at the offsets. It skips those that are outside.
void copy_at(const Tensor& input, const Offsets& offsets, Tensor& output);
/// Copies `count` elements between tensors of one type.
void copy_elements(const Tensor& from, std::int64_t from_offset, Tensor& to, std::int64_t to_offset,
                   std::int64_t count = 1);
/// May share the tensor's elements.
Tensor broadcast_to(const Tensor& tensor, const Shape& shape);

/// A tensor seen as [outer, length, inner], with axes [first, last] in the middle.
struct Lanes {
  Lanes(const Shape& shape, int first, int last);
  Lanes(const Shape& shape, int axis) : Lanes(shape, axis, axis) {}

  std::int64_t count() const { return outer * inner; }
  std::int64_t offset(std::int64_t lane, std::int64_t position) const {
    return (lane / inner * length + position) * inner + lane % inner;
  }

  std::int64_t outer = 1;
  std::int64_t length = 1;
  std::int64_t inner = 1;
};

inline std::int64_t size_before(const Shape& shape, int axis) {
  return element_count(Shape(shape.begin(), shape.begin() + axis));
}

}  // namespace boxkiln
