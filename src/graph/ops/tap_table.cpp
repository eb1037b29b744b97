#include "graph/ops/tap_table.h"

#include <cmath>
#include <numeric>

namespace boxkiln {
namespace {

constexpr int kPillowBits = 22;
constexpr int kOpenCvBits = 11;

struct Blend {
  int first = 0;
  std::vector<double> weights;
};

/// One blend for each target position, and the bits that their weights are rounded to.
struct AxisBlends {
  std::vector<Blend> blends;
  int bits = 0;
};

double triangle(double distance) {
  return std::max(1 - std::abs(distance), 0.0);
}

/// Keys' cubic, with this slope at a distance of 1.
double cubic(double distance, double slope) {
  const double x = std::abs(distance);
  if (x < 1) return ((slope + 2) * x - (slope + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * slope : 0;
}

/// The window is cut off at the picture's edges, and its weights add up to 1.
Blend antialiased(int position, int source_size, int target_size, bool is_cubic) {
  const double step = static_cast<double>(source_size) / target_size;
  const double widening = std::max(step, 1.0);
  const double reach = (is_cubic ? 2 : 1) * widening;
  const double centre = (position + 0.5) * step;
  Blend blend{std::max(static_cast<int>(std::floor(centre - reach + 0.5)), 0)};
  const int end = std::min(static_cast<int>(std::floor(centre + reach + 0.5)), source_size);
  for (int at = blend.first; at < end; ++at) {
    const double distance = (at - centre + 0.5) * (1 / widening);
    blend.weights.push_back(is_cubic ? cubic(distance, -0.5) : triangle(distance));
  }
  const double total = std::accumulate(blend.weights.begin(), blend.weights.end(), 0.0);
  for (double& weight : blend.weights) weight /= total;
  return blend;
}

/// Four taps. Those beyond an edge are rounded on their own, and then fall on the pixel there.
Blend opencv_cubic(int position, int source_size, int target_size) {
  const auto centre = static_cast<float>((position + 0.5) * source_size / target_size - 0.5);
  const int before = static_cast<int>(std::floor(centre));
  const auto within = [&](int at) { return std::clamp(at, 0, source_size - 1); };
  Blend blend{within(before - 1)};
  blend.weights.resize(within(before + 2) - blend.first + 1);
  for (int at = before - 1; at <= before + 2; ++at) {
    const double weight = std::rint(std::ldexp(cubic(at - static_cast<double>(centre), -0.75), kOpenCvBits));
    blend.weights[within(at) - blend.first] += std::ldexp(weight, -kOpenCvBits);
  }
  return blend;
}

/// torch holds weights in 16 bits, so the largest one decides their precision.
int torch_bits(const std::vector<Blend>& blends) {
  double largest = 0;
  for (const Blend& blend : blends) largest = std::max(largest, std::ranges::max(blend.weights));
  int bits = 0;
  while (bits < kPillowBits && std::lround(std::ldexp(largest, bits + 1)) <= INT16_MAX) ++bits;
  return bits;
}

AxisBlends blends_along(ResizeFilter filter, int source_size, int target_size) {
  const bool is_opencv = filter == ResizeFilter::opencv_cubic;
  const bool is_cubic = filter == ResizeFilter::pillow_bicubic || filter == ResizeFilter::torch_bicubic;
  AxisBlends axis{.bits = is_opencv ? kOpenCvBits : kPillowBits};
  for (int position = 0; position < target_size; ++position) {
    axis.blends.push_back(is_opencv ? opencv_cubic(position, source_size, target_size)
                                    : antialiased(position, source_size, target_size, is_cubic));
  }
  if (filter == ResizeFilter::torch || filter == ResizeFilter::torch_bicubic)
    axis.bits = torch_bits(axis.blends);
  return axis;
}

/// Returns the entries' pitch.
int append_entries(std::vector<std::int32_t>& table, const AxisBlends& axis) {
  std::size_t pitch = 0;
  for (const Blend& blend : axis.blends) pitch = std::max(pitch, 2 + blend.weights.size());
  for (const Blend& blend : axis.blends) {
    const std::size_t end = table.size() + pitch;
    table.push_back(blend.first);
    table.push_back(static_cast<std::int32_t>(blend.weights.size()));
    for (const double weight : blend.weights)
      table.push_back(static_cast<std::int32_t>(std::lround(std::ldexp(weight, axis.bits))));
    table.resize(end);
  }
  return static_cast<int>(pitch);
}

}  // namespace

std::vector<std::int32_t> make_tap_table(ResizeFilter filter, int source_width, int source_height, int width,
                                         int height) {
  if (filter == ResizeFilter::opencv) return {};
  const AxisBlends columns = blends_along(filter, source_width, width);
  const AxisBlends rows = blends_along(filter, source_height, height);
  const bool rounds_once = filter == ResizeFilter::opencv_cubic;
  std::vector<std::int32_t> table(TapTable::kHeaderSize);
  table[TapTable::kColumnBits] = rounds_once ? 0 : columns.bits;
  table[TapTable::kRowBits] = rounds_once ? columns.bits + rows.bits : rows.bits;
  table[TapTable::kColumnPitch] = append_entries(table, columns);
  table[TapTable::kRowsStart] = static_cast<std::int32_t>(table.size());
  table[TapTable::kRowPitch] = append_entries(table, rows);
  table[TapTable::kLength] = static_cast<std::int32_t>(table.size());
  return table;
}

}  // namespace boxkiln
