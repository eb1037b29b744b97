#pragma once

#include "recipe/placement.h"

namespace boxkiln {

/// One level of a head. Its candidates run by row, then column, then anchor.
struct Grid {
  std::int64_t stride = 1;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t anchors = 1;

  std::int64_t candidates() const { return rows * columns * anchors; }
};

/// The levels that give this many candidates, finest first. Unless the head names its strides, each is
/// twice the one before. Throws if there are none.
std::vector<Grid> find_grids(const HeadSpec& head, Canvas canvas, std::int64_t candidates);

/// Whether two or more levels with the usual strides give this many candidates.
bool covers_grids(Canvas canvas, std::int64_t candidates, std::int64_t anchors = 1);

/// For every candidate in order, its cell's x and y, and its stride.
struct Cells {
  explicit Cells(std::span<const Grid> grids);

  std::vector<float> positions;
  std::vector<float> strides;
};

}  // namespace boxkiln
