#include "build/int8/spread.h"

#include "base/fail.h"

namespace boxkiln::int8 {
namespace {

/// Keeps the reciprocal of a width finite.
constexpr float kLeastWidth = 1e-30F;

}  // namespace

void Spread::Side::reach(float magnitude) {
  largest = std::max(largest, magnitude);
  if (width == 0) width = std::max(largest / kBins, kLeastWidth);
  for (; largest / kBins > width; width *= 2) {
    for (std::size_t bin = 0; bin < kBins; ++bin)
      counts[bin] = 2 * bin < kBins ? counts[2 * bin] + counts[2 * bin + 1] : 0;
  }
}

double Spread::Side::squares_beyond(float limit) const {
  if (largest <= limit) return 0;
  double squares = 0;
  for (int bin = kBins - 1; bin >= 0; --bin) {
    // Of the last bin that holds anything, the largest is known.
    const double excess = (squares == 0 ? largest : (bin + 0.5) * width) - limit;
    if (excess <= 0) break;
    squares += static_cast<double>(counts[bin]) * excess * excess;
  }
  return squares;
}

void Spread::add(std::span<const float> values) {
  float least = 0;
  float most = 0;
  double sum = 0;
  double squares = 0;
  std::int64_t zeros = 0;
  for (const float value : values) {
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    squares += double{value} * value;
    zeros += value == 0 ? 1 : 0;
  }
  if (!std::isfinite(squares))
    fail_input("it holds NaN or infinity; check the model's weights, --mean and --std");
  count_ += static_cast<double>(values.size());
  zeros_ += static_cast<double>(zeros);
  sum_ += sum;
  squares_ += squares;
  sides_[kAbove].reach(most);
  sides_[kBelow].reach(-least);
  const std::array<float, 2> bins_in_one{1 / sides_[kAbove].width, -1 / sides_[kBelow].width};
  for (const float value : values) {
    const auto side = static_cast<std::size_t>(value < 0);
    ++sides_[side].counts[std::min(static_cast<int>(value * bins_in_one[side]), kBins - 1)];
  }
}

float Spread::covering_step(Levels levels) const {
  return std::max(sides_[kAbove].largest / static_cast<float>(levels.highest() - levels.zero),
                  sides_[kBelow].largest / static_cast<float>(std::max(levels.zero - levels.lowest(), 1)));
}

double Spread::squared_error(Levels levels, float step) const {
  // Zero is exact, and a value that rounds to it loses no more than itself.
  const double rounding = std::min((count_ - zeros_) * step * step / 12, squares_);
  return rounding + sides_[kAbove].squares_beyond(step * static_cast<float>(levels.highest() - levels.zero)) +
         sides_[kBelow].squares_beyond(step * static_cast<float>(levels.zero - levels.lowest()));
}

}  // namespace boxkiln::int8
