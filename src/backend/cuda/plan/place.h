#pragma once

#include <optional>

#include "base/shape.h"
#include "graph/ops/levels.h"

namespace boxkiln::cuda {

/// Layers read and write channels in packs of this many, so a tensor's channels are padded to it.
inline constexpr int kChannelPack = 8;

/// Levels come in twice as many, so that no pack is under 16 bytes.
inline int channel_pack(DataType element) {
  return is_eight_bit(element) ? 2 * kChannelPack : kChannelPack;
}

/// Where a tensor's elements are: a strided window on one of a plan's buffers.
struct Place {
  int buffer = -1;
  std::int64_t offset = 0;  ///< In elements, like the strides.
  DataType element = DataType::float32;
  Shape shape;
  Shape strides;
  /// Finite values follow this axis up to a whole pack. Whoever writes the place writes them too.
  int padded_axis = -1;

  bool operator==(const Place&) const = default;
  /// Whether `width` neighbours along `axis`, from any multiple of `width`, make one aligned access.
  bool has_packs(int axis, int width) const;
  /// The distance between rows, if the place is a matrix with `axis` as its columns, in whole packs.
  std::optional<std::int64_t> row_pitch(int axis) const;
  /// The same memory under another shape, if strides can describe it.
  std::optional<Place> reshaped(const Shape& to) const;
  Place transposed(const std::vector<int>& permutation) const;
  Place sliced(int axis, std::int64_t start, std::int64_t step, std::int64_t count) const;
};

/// Strides that put `axis` innermost, padded to whole packs. Also gives the elements that it takes.
std::pair<Shape, std::int64_t> row_strides(const Shape& shape, int axis, DataType element);

/// Axes of two shapes that cover the same elements of a reshape. Axes of size 1 belong to no group.
struct AxisGroup {
  std::vector<int> from;
  std::vector<int> to;
};
std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to);

}  // namespace boxkiln::cuda
