#pragma once

#include <vector>

#include "graph/ops/detection.h"
#include "graph/ops/linear_resize.h"

namespace boxkiln::cuda {

/// Resizes frames of one size on the host, to the same bytes as Preprocess. For a large picture that is
/// quicker than even copying it to pinned memory, and leaves far less to send. It knows only
/// OpenCV's linear filter: the others read every pixel, which the GPU does sooner.
class Shrinker {
 public:
  static bool pays_for(const Frame& frame);

  explicit Shrinker(const Frame& frame);
  bool fits(const Frame& frame) const;
  /// Writes one row of the frame's content.
  void write_row(const Frame& frame, int y, std::uint8_t* to) const;

 private:
  std::int64_t width_;
  std::vector<LinearTap> columns_;
  /// For the leading columns whose pixels can be loaded as eight bytes: where, and both weights.
  std::vector<std::int32_t> offsets_;
  std::vector<std::int32_t> weights_;
};

}  // namespace boxkiln::cuda
