#include <cmath>

#include "graph/operands.h"
#include "graph/ops/sampling.h"
#include "graph/ops/window_walk.h"

namespace boxkiln {
namespace {

/// Applies the padding mode. The result is never far outside, so that it converts to an integer safely.
float confined(const GridSample& op, float pixel, float size) {
  if (op.padding == GridSample::Padding::zeros) return std::fmin(std::fmax(pixel, -3.0F), size + 2);
  if (op.padding == GridSample::Padding::reflection) {
    const float low = op.align_corners ? 0 : -0.5F;
    const float span = op.align_corners ? size - 1 : size;
    if (pixel < low || pixel > low + span)
      pixel = low + span - std::abs(std::fmod(std::abs(pixel - low), 2 * span) - span);
  }
  return std::fmin(std::fmax(pixel, 0.0F), size - 1);
}

struct Tap {
  std::int64_t offset;
  float weight;
};

/// Makes taps for the axes so far into ones that also cover the next, at `unit` in [-1, 1].
void add_axis(const GridSample& op, float unit, std::int64_t length, const std::vector<Tap>& before,
              std::vector<Tap>& after) {
  constexpr double kCubicCoefficient = -0.75;
  const auto size = static_cast<float>(length);
  const auto add = [&](float position, float weight) {
    if (weight == 0 || position < 0 || position >= size) return;
    for (const Tap& tap : before)
      after.push_back({tap.offset * length + static_cast<std::int64_t>(position), tap.weight * weight});
  };
  after.clear();
  const float exact = op.align_corners ? (unit + 1) / 2 * (size - 1) : ((unit + 1) * size - 1) / 2;
  const float pixel = confined(op, exact, size);
  if (op.mode == GridSample::Mode::nearest) return add(std::nearbyint(pixel), 1);
  if (op.mode == GridSample::Mode::linear) {
    for (const float position : {std::floor(pixel), std::floor(pixel) + 1})
      add(position, 1 - std::abs(pixel - position));
    return;
  }
  // The cubic filter pads each of its taps, not the point.
  for (int tap = -1; tap <= 2; ++tap) {
    const float position = std::floor(exact) + tap;
    add(confined(op, position, size), cubic_weight(kCubicCoefficient, std::abs(exact - position)));
  }
}

}  // namespace

void GridSample::fields(FieldVisitor& visit) {
  visit("mode", mode);
  visit("padding", padding);
  visit("align_corners", align_corners);
}

Inferred GridSample::infer(Operands inputs) const {
  expect_inputs(inputs, 2, 2);
  expect_floats(inputs);
  expect_enum(mode, Mode::cubic, "interpolation");
  expect_enum(padding, Padding::reflection, "padding mode");
  const Shape& data = inputs[0].type->shape;
  const Shape& grid = inputs[1].type->shape;
  if (data.size() < 3 || grid.size() != data.size() || grid[0] != data[0] ||
      grid.back() != std::ssize(data) - 2 || std::count(data.begin() + 2, data.end(), 0) > 0) {
    fail_input("a grid of shape {} cannot sample data of shape {}", to_string(grid), to_string(data));
  }
  if (data.size() > 5) fail_unsupported("it samples up to 3 axes, not data of shape {}", to_string(data));
  return one_output(DataType::float32, layer_shape(data[0], data[1], {grid.begin() + 1, grid.end() - 1}));
}

std::vector<Tensor> GridSample::evaluate(Tensors inputs) const {
  Tensor output = Call(*this, inputs).make_output();
  if (output.size() == 0) return {output};
  const Shape& data = inputs[0].shape();
  const std::int64_t axes = std::ssize(data) - 2;
  const std::int64_t points = output.size() / (data[0] * data[1]);
  const std::int64_t pixels = inputs[0].size() / (data[0] * data[1]);
  const std::span<const float> values = inputs[0].values<float>();
  const std::span<const float> grid = inputs[1].values<float>();
  const std::span<float> results = output.values<float>();
  std::vector<Tap> taps;
  std::vector<Tap> next;
  for (std::int64_t point = 0; point < data[0] * points; ++point) {
    taps = {{0, 1}};
    for (std::int64_t axis = 0; axis < axes; ++axis) {
      add_axis(*this, grid[(point + 1) * axes - 1 - axis], data[2 + axis], taps, next);
      taps.swap(next);
    }
    for (std::int64_t channel = 0; channel < data[1]; ++channel) {
      const std::int64_t plane = point / points * data[1] + channel;
      for (const Tap& tap : taps)
        results[plane * points + point % points] += tap.weight * values[plane * pixels + tap.offset];
    }
  }
  return {output};
}

}  // namespace boxkiln
