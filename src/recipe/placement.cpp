#include "recipe/placement.h"

#include <algorithm>
#include <cmath>

namespace boxkiln {
namespace {

double scale_to_fit(const ImageView& image, Canvas bounds) {
  return std::min(1.0 * bounds.width / image.width, 1.0 * bounds.height / image.height);
}

Canvas at_least_one(double width, double height) {
  return {std::max<std::int64_t>(1, width), std::max<std::int64_t>(1, height)};
}

/// What `keep_ratio` scales by.
double scale_to_edges(const ImageView& image, const Shape& edges) {
  return std::min(1.0 * edges[0] / std::min(image.width, image.height),
                  1.0 * edges[1] / std::max(image.width, image.height));
}

/// Each family rounds in its own way.
Canvas scaled(const ImageView& image, double scale, Resizing resize) {
  const auto side = [&](int size) {
    if (resize == Resizing::letterbox_rounded) return std::nearbyint(size * scale);
    return size * scale + (resize == Resizing::keep_ratio ? 0.5 : 0);
  };
  return at_least_one(side(image.width), side(image.height));
}

/// As Hugging Face's processors: the short side is rounded, and the long one truncated.
Canvas by_shortest_edge(const ImageView& image, const InputSpec& spec) {
  const double shorter = std::min(image.width, image.height);
  const double longer = std::max(image.width, image.height);
  const bool too_long = longer / shorter * spec.edges[0] > spec.edges[1];
  const double exact = too_long ? spec.edges[1] * shorter / longer : spec.edges[0];
  const double low = std::nearbyint(exact);
  const double high = low == shorter ? longer : exact * longer / shorter;
  const auto side = [&](double size) {
    return std::max(static_cast<std::int64_t>(size) / spec.multiple, std::int64_t{1}) * spec.multiple;
  };
  return image.width < image.height ? Canvas{side(low), side(high)} : Canvas{side(high), side(low)};
}

/// A letterbox's content within the recipe's own size.
Canvas trimmed_content(const ImageView& image, const InputSpec& spec) {
  return scaled(image, scale_to_fit(image, {spec.size[0], spec.size[1]}), spec.resize);
}

Canvas content_of(const ImageView& image, Canvas canvas, const InputSpec& spec, double& scale) {
  scale = scale_to_fit(image, canvas);
  switch (spec.resize) {
    case Resizing::letterbox_centered:
      return {std::clamp<std::int64_t>(image.width * canvas.height / image.height, 1, canvas.width),
              std::clamp<std::int64_t>(image.height * canvas.width / image.width, 1, canvas.height)};
    case Resizing::letterbox:
    case Resizing::letterbox_rounded:
      if (own_canvas(image, spec) == canvas) scale = scale_to_fit(image, {spec.size[0], spec.size[1]});
      return scaled(image, scale, spec.resize);
    case Resizing::pad:
      scale = std::min(scale, 1.0);
      return scaled(image, scale, spec.resize);
    case Resizing::keep_ratio: {
      const Canvas own = scaled(image, scale_to_edges(image, spec.edges), spec.resize);
      return own.width <= canvas.width && own.height <= canvas.height ? own
                                                                      : scaled(image, scale, spec.resize);
    }
    default:
      return canvas;
  }
}

bool resize_alike(const Frame& a, const Frame& b) {
  return a.width == b.width && a.height == b.height && a.content_width == b.content_width &&
         a.content_height == b.content_height;
}

}  // namespace

std::optional<Canvas> own_canvas(const ImageView& image, const InputSpec& spec) {
  const auto padded = [&](Canvas content) {
    return Canvas{round_up(content.width, spec.multiple), round_up(content.height, spec.multiple)};
  };
  if (spec.trim) return padded(trimmed_content(image, spec));
  if (!spec.size.empty()) return std::nullopt;
  switch (spec.resize) {
    case Resizing::none:
    case Resizing::pad:
      return padded({image.width, image.height});
    case Resizing::shortest_edge:
      return by_shortest_edge(image, spec);
    case Resizing::keep_ratio:
      return padded(scaled(image, scale_to_edges(image, spec.edges), spec.resize));
    default:
      return std::nullopt;
  }
}

Placement place(const ImageView& image, Canvas canvas, const InputSpec& spec, const Placement& earlier) {
  double scale = 1;
  const auto [width, height] = content_of(image, canvas, spec, scale);
  const bool centred =
      spec.resize == Resizing::letterbox_centered || spec.resize == Resizing::letterbox_rounded;
  const bool maps_by_scale = spec.resize == Resizing::letterbox || spec.resize == Resizing::pad;
  Placement placement{.frame = {.address = reinterpret_cast<std::int64_t>(image.pixels),
                                .stride = static_cast<std::int64_t>(image.row_bytes()),
                                .width = image.width,
                                .height = image.height,
                                .is_bgr = image.format == PixelFormat::bgr,
                                .content_width = width,
                                .content_height = height,
                                .left = centred ? (canvas.width - width) / 2 : 0,
                                .top = centred ? (canvas.height - height) / 2 : 0},
                      .scale_x = maps_by_scale ? scale : 1.0 * width / image.width,
                      .scale_y = maps_by_scale ? scale : 1.0 * height / image.height};
  if (spec.filter == ResizeFilter::opencv) return placement;
  placement.taps = earlier.taps && resize_alike(earlier.frame, placement.frame)
                       ? earlier.taps
                       : std::make_shared<const std::vector<std::int32_t>>(
                             make_tap_table(spec.filter, image.width, image.height, width, height));
  placement.frame.taps = reinterpret_cast<std::int64_t>(placement.taps->data());
  return placement;
}

}  // namespace boxkiln
