#pragma once

#include <algorithm>
#include <cmath>

#include "boxkiln/tensor.h"

namespace boxkiln {

/// How 8-bit integers stand for real numbers: real = (level - zero) * step. The steps are kept apart, since
/// there may be one for each channel.
struct Levels {
  DataType element = DataType::int8;  ///< Or uint8.
  int zero = 0;

  bool operator==(const Levels&) const = default;
  int lowest() const { return element == DataType::int8 ? INT8_MIN : 0; }
  int highest() const { return lowest() + UINT8_MAX; }
  /// The level that is nearest to so many steps from zero. Halves go to even, and NaN to the lowest.
  float nearest(float steps) const {
    const float level = std::nearbyint(steps) + static_cast<float>(zero);
    return std::min(std::max(static_cast<float>(lowest()), level), static_cast<float>(highest()));
  }
};

inline bool is_eight_bit(DataType element) {
  return element == DataType::int8 || element == DataType::uint8;
}

}  // namespace boxkiln
