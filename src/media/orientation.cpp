#include "media/orientation.h"

#include <algorithm>
#include <cstring>

namespace boxkiln {
namespace {

constexpr std::size_t kOrientationTag = 0x112;
constexpr std::size_t kEntryBytes = 12;
// Transposing in strips keeps the rows being read in the cache.
constexpr int kStripWidth = 128;

std::size_t orientation_of(std::string_view exif) {
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;
  const auto number = [&](std::size_t at, std::size_t bytes) {
    std::size_t value = 0;
    for (std::size_t index = 0; index < bytes && at + bytes <= exif.size(); ++index) {
      value = value << 8 | static_cast<std::uint8_t>(exif[at + (big_endian ? index : bytes - 1 - index)]);
    }
    return value;
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t index = 0; index < number(directory, 2); ++index) {
    const std::size_t entry = directory + 2 + index * kEntryBytes;
    const bool is_long = number(entry + 2, 2) == 4;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, is_long ? 4 : 2);
  }
  return 1;
}

}  // namespace

Image turned(Image image, Turn turn) {
  if (!turn.transpose && !turn.mirror && !turn.flip) return image;
  Image result = turn.transpose ? Image(image.height(), image.width()) : Image(image.width(), image.height());
  const int width = result.width();
  const int height = result.height();
  const std::ptrdiff_t row_bytes = std::ptrdiff_t{3} * image.width();
  const std::ptrdiff_t across = turn.transpose ? row_bytes : 3;
  const std::ptrdiff_t down = turn.transpose ? 3 : row_bytes;
  for (int left = 0; left < width; left += kStripWidth) {
    for (int y = 0; y < height; ++y) {
      const std::uint8_t* line = &image.pixels()[(turn.flip ? height - 1 - y : y) * down];
      std::uint8_t* target = &result.pixels()[std::size_t{3} * width * y];
      for (int x = left; x < std::min(left + kStripWidth, width); ++x) {
        std::memcpy(target + 3 * x, line + (turn.mirror ? width - 1 - x : x) * across, 3);
      }
    }
  }
  return result;
}

bool is_upright(std::string_view exif) {
  const std::size_t orientation = orientation_of(exif);
  return orientation < 2 || orientation > 8;
}

Image turn_upright(Image image, std::string_view exif) {
  if (is_upright(exif)) return image;
  const std::size_t orientation = orientation_of(exif);
  const bool mirror = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
  const bool flip = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
  return turned(std::move(image), {orientation >= 5, mirror, flip});
}

}  // namespace boxkiln
