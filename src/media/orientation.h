#pragma once

#include "boxkiln/image.h"

namespace boxkiln {

/// Any of the eight ways to lay a picture down, as steps taken in this order.
struct Turn {
  bool transpose = false;
  bool mirror = false;  ///< Left for right.
  bool flip = false;    ///< Top for bottom.
};

Image turned(Image image, Turn turn);

bool is_upright(std::string_view exif);

/// Turns a picture as its EXIF block says; `exif` starts at the TIFF header. Like photo viewers, it takes a
/// missing or damaged block to mean upright.
Image turn_upright(Image image, std::string_view exif);

}  // namespace boxkiln
