#include "recipe/grids.h"

#include "base/fail.h"

namespace boxkiln {
namespace {

constexpr std::size_t kMostLevels = 6;

std::vector<Shape> possible_strides(const HeadSpec& head) {
  if (!head.strides.empty()) return {head.strides};
  std::vector<Shape> lists;
  for (const std::int64_t finest : {8, 16, 4}) {
    Shape strides;
    while (strides.size() < kMostLevels) {
      strides.push_back(finest << strides.size());
      if (head.anchors.empty() || head.anchors.size() == strides.size()) lists.push_back(strides);
    }
  }
  return lists;
}

/// Empty if there are none.
std::vector<Grid> grids_with(const HeadSpec& head, Canvas canvas, std::int64_t candidates) {
  for (const Shape& strides : possible_strides(head)) {
    std::vector<Grid> grids;
    std::int64_t total = 0;
    for (const std::int64_t stride : strides) {
      grids.push_back({stride, ceil_div(canvas.height, stride), ceil_div(canvas.width, stride),
                       head.anchors.empty() ? 1 : head.anchors[grids.size()]});
      total += grids.back().candidates();
    }
    if (total == candidates) return grids;
  }
  return {};
}

}  // namespace

bool covers_grids(Canvas canvas, std::int64_t candidates, std::int64_t anchors) {
  return candidates % anchors == 0 && grids_with({}, canvas, candidates / anchors).size() > 1;
}

std::vector<Grid> find_grids(const HeadSpec& head, Canvas canvas, std::int64_t candidates) {
  if (std::vector<Grid> grids = grids_with(head, canvas, candidates); !grids.empty()) return grids;
  fail_input(
      "{} do not give {} candidates on an input of {}x{}",
      head.strides.empty() ? "the usual strides (see 'head.strides')" : "strides " + join(head.strides),
      candidates, canvas.width, canvas.height);
}

Cells::Cells(std::span<const Grid> grids) {
  for (const Grid& grid : grids) {
    for (std::int64_t index = 0; index < grid.candidates(); ++index) {
      const std::int64_t cell = index / grid.anchors;
      const std::int64_t row = cell / grid.columns;
      positions.push_back(cell % grid.columns);
      positions.push_back(row);
      strides.push_back(grid.stride);
    }
  }
}

}  // namespace boxkiln
