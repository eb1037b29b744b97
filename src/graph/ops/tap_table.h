#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

// Resizing by a table of integer weights: along each row, then down each column.
namespace boxkiln {

/// Each gives the bytes of that library's 8-bit resize. Pillow's and torch's widen when they shrink.
enum class ResizeFilter { opencv, opencv_cubic, pillow, pillow_bicubic, torch, torch_bicubic };

/// The numbers of a TapTable. None for `opencv`, whose arithmetic is in linear_resize.h.
std::vector<std::int32_t> make_tap_table(ResizeFilter filter, int source_width, int source_height, int width,
                                         int height);

/// The source positions, from `first`, that one target position blends.
struct Taps {
  int first = 0;
  std::span<const std::int32_t> weights;
};

/// A view of a header, then an entry for each column, then one for each row. An entry is a first position, a
/// count and that many weights. sampling.cuh reads the same layout.
class TapTable {
 public:
  enum Header { kLength, kColumnBits, kRowBits, kColumnPitch, kRowPitch, kRowsStart, kHeaderSize };

  explicit TapTable(std::int64_t address) : numbers_(reinterpret_cast<const std::int32_t*>(address)) {}

  std::span<const std::int32_t> numbers() const { return {numbers_, numbers_ + numbers_[kLength]}; }
  Taps column(std::int64_t x) const { return entry(kHeaderSize + x * numbers_[kColumnPitch]); }
  Taps row(std::int64_t y) const { return entry(numbers_[kRowsStart] + y * numbers_[kRowPitch]); }
  /// No row blends more source rows than this.
  int most_rows() const { return numbers_[kRowPitch] - 2; }

  /// What a weighted sum becomes after each pass. With no bits, the first pass keeps it whole.
  int after_columns(int sum) const {
    return numbers_[kColumnBits] == 0 ? sum : to_byte(sum, numbers_[kColumnBits]);
  }
  int after_rows(int sum) const { return to_byte(sum, numbers_[kRowBits]); }

 private:
  static int to_byte(int sum, int bits) { return std::clamp((sum + (1 << (bits - 1))) >> bits, 0, 255); }
  Taps entry(std::int64_t at) const {
    return {numbers_[at], {numbers_ + at + 2, static_cast<std::size_t>(numbers_[at + 1])}};
  }

  const std::int32_t* numbers_;
};

}  // namespace boxkiln
