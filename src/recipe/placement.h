#pragma once

#include <memory>

#include "recipe/spec.h"

namespace boxkiln {

/// The size of the network's picture.
struct Canvas {
  std::int64_t width = 0;
  std::int64_t height = 0;

  bool operator==(const Canvas&) const = default;
};

/// Where a picture lands on the canvas.
struct Placement {
  Frame frame{};
  /// Canvas pixels for each source pixel, as the model's own code reckons them when it maps boxes back.
  double scale_x = 1;
  double scale_y = 1;
  /// What the frame's `taps` points at.
  std::shared_ptr<const std::vector<std::int32_t>> taps;
};

/// The canvas that a recipe would give a picture if the network took any. Empty if that does not depend on
/// the picture.
std::optional<Canvas> own_canvas(const ImageView& image, const InputSpec& spec);

/// The frame points at the picture's own memory. An `earlier` placement by the same recipe lends its taps, if
/// they fit.
Placement place(const ImageView& image, Canvas canvas, const InputSpec& spec, const Placement& earlier = {});

}  // namespace boxkiln
