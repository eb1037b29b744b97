#include <cmath>

#include "graph/indexing.h"
#include "graph/operands.h"
#include "graph/ops/sampling.h"

// Coordinates are worked out in float, as other runtimes do: it decides which neighbour is nearest.
namespace boxkiln {
namespace {

constexpr std::int64_t kLongestAxis = 1 << 28;

struct Axis {
  std::int64_t input = 0;
  std::int64_t output = 0;
  float scale = 1;
  std::optional<std::pair<float, float>> crop;
};

void scale_to(Axis& axis, float scale, float size) {
  if (!(scale > 0 && size <= kLongestAxis))
    fail_input("cannot scale an axis of size {} by {}", axis.input, scale);
  axis.scale = scale;
  axis.output = static_cast<std::int64_t>(size);
}

void apply_sizes(const Resize& op, const Shape& sizes, const std::vector<int>& chosen,
                 std::vector<Axis>& axes) {
  std::vector<float> scales;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    Axis& axis = axes[chosen[i]];
    if (sizes[i] < 0 || sizes[i] > kLongestAxis || (sizes[i] == 0) != (axis.input == 0)) {
      fail_input("cannot resize an axis of size {} to {}", axis.input, sizes[i]);
    }
    axis.output = sizes[i];
    if (axis.input > 0) axis.scale = static_cast<float>(axis.output) / static_cast<float>(axis.input);
    scales.push_back(axis.scale);
  }
  if (op.aspect == Resize::Aspect::stretch) return;
  const float scale =
      op.aspect == Resize::Aspect::not_larger ? std::ranges::min(scales) : std::ranges::max(scales);
  for (const int index : chosen) scale_to(axes[index], scale, std::round(scale * axes[index].input));
}

std::vector<Axis> resized_axes(const Resize& op, Operands inputs) {
  expect_inputs(inputs, 1, 3);
  expect_enum(op.mode, Resize::Mode::cubic, "interpolation");
  expect_enum(op.coordinates, Resize::Coordinates::tf_half_pixel_for_nn, "coordinate mode");
  expect_enum(op.rounding, Resize::Rounding::ceil_when_shrinking, "rounding");
  expect_enum(op.aspect, Resize::Aspect::not_smaller, "aspect policy");
  const TensorType& data = *inputs[0].type;
  const std::vector<int> chosen =
      normalize_axes(op.axes.empty() ? first_integers(data.rank()) : op.axes, data.rank());
  const std::vector<float> scales = floats_of(inputs, 1, "scales");
  const Shape sizes = integers_of(inputs, 2, "sizes");
  if (scales.empty() == sizes.empty() || scales.size() + sizes.size() != chosen.size()) {
    fail_input("it needs either {0} scales or {0} sizes, but has {1} and {2}", chosen.size(), scales.size(),
               sizes.size());
  }
  std::vector<Axis> axes;
  for (const std::int64_t size : data.shape) {
    if (size > kLongestAxis) fail_unsupported("shape {} is too large to resize", to_string(data.shape));
    axes.push_back({size, size});
  }
  for (std::size_t i = 0; i < scales.size(); ++i) {
    if (scales[i] == 1) continue;
    Axis& axis = axes[chosen[i]];
    const float size = scales[i] * axis.input;
    scale_to(axis, scales[i], size);
    if (op.whole_sizes_only && size != std::floor(size)) {
      fail_unsupported(
          "runtimes disagree on aligning corners when {} is scaled to {}: give sizes instead of scales",
          axis.input, size);
    }
  }
  if (!sizes.empty()) apply_sizes(op, sizes, chosen, axes);
  // ONNX Runtime copies the data when no size changes, whatever the scales.
  if (std::ranges::all_of(axes, [](const Axis& axis) { return axis.input == axis.output; })) {
    for (Axis& axis : axes) axis.scale = 1;
  }
  return axes;
}

float source_coordinate(Resize::Coordinates coordinates, const Axis& axis, float position) {
  using enum Resize::Coordinates;
  const auto input = static_cast<float>(axis.input);
  const auto output = static_cast<float>(axis.output);
  if (axis.crop) {
    const auto [start, end] = *axis.crop;
    return axis.output > 1 ? start * (input - 1) + position * (end - start) * (input - 1) / (output - 1)
                           : (start + end) / 2 * (input - 1);
  }
  const float centre = (position + 0.5F) / axis.scale;
  switch (coordinates) {
    case half_pixel_symmetric:
      return input / 2 * (1 - output / (axis.scale * input)) + centre - 0.5F;
    case pytorch_half_pixel:
      return axis.output > 1 ? centre - 0.5F : 0;
    case align_corners:
      return axis.output > 1 ? position * (input - 1) / (output - 1) : 0;
    case asymmetric:
      return position / axis.scale;
    case tf_half_pixel_for_nn:
      return centre;
    default:
      return centre - 0.5F;
  }
}

float nearest(Resize::Rounding rounding, float coordinate, float scale) {
  switch (rounding) {
    case Resize::Rounding::prefer_floor:
      return std::ceil(coordinate - 0.5F);
    case Resize::Rounding::prefer_ceil:
      return std::floor(coordinate + 0.5F);
    case Resize::Rounding::floor:
      return std::floor(coordinate);
    case Resize::Rounding::ceil:
      return std::ceil(coordinate);
    default:
      return scale < 1 ? std::ceil(coordinate) : std::floor(coordinate);
  }
}

double filter_weight(const Resize& op, double distance) {
  if (op.mode == Resize::Mode::linear) return std::max(1 - distance, 0.0);
  return cubic_weight(op.cubic_coefficient, distance);
}

Resize::Taps taps_along(const Resize& op, const Axis& axis) {
  Resize::Taps taps;
  const auto add = [&](std::int64_t index, double weight) {
    taps.index.push_back(std::clamp<std::int64_t>(index, 0, axis.input - 1));
    taps.weight.push_back(weight);
  };
  if (axis.output == 0) return taps;
  const double squeeze = op.antialias ? std::min(axis.scale, 1.0F) : 1;
  const bool moves = axis.scale != 1 || axis.crop;
  const bool filters = op.mode != Resize::Mode::nearest && moves;
  if (filters)
    taps.count = 2 * static_cast<int>(std::ceil((op.mode == Resize::Mode::linear ? 1 : 2) /
                                                std::max(squeeze, 1.0 / kLongestAxis)));
  for (std::int64_t position = 0; position < axis.output; ++position) {
    float source = source_coordinate(op.coordinates, axis, position);
    if (axis.crop) source = std::fmin(std::fmax(source, 0.0F), axis.input - 1.0F);
    if (!filters) {
      add(!moves ? position : static_cast<std::int64_t>(nearest(op.rounding, source, axis.scale)), 1);
      continue;
    }
    const std::int64_t first = static_cast<std::int64_t>(std::floor(source)) - taps.count / 2 + 1;
    double total = 0;
    for (std::int64_t index = first; index < first + taps.count; ++index) {
      const bool excluded = op.exclude_outside && (index < 0 || index >= axis.input);
      add(index, excluded ? 0 : filter_weight(op, std::abs(static_cast<double>(source) - index) * squeeze));
      total += taps.weight.back();
    }
    for (float& weight : std::span(taps.weight).last(taps.count)) weight /= total;
  }
  return taps;
}

Tensor filter_along(const Tensor& input, int axis, const Resize::Taps& taps) {
  Shape shape = input.shape();
  const Lanes lanes(shape, axis);
  shape[axis] = taps.index.size() / taps.count;
  Tensor output(DataType::float32, shape);
  float* next = output.values<float>().data();
  for (std::int64_t outer = 0; outer < lanes.outer; ++outer) {
    const float* block = input.values<float>().data() + outer * lanes.length * lanes.inner;
    for (std::size_t tap = 0; tap < taps.index.size(); ++tap) {
      for (std::int64_t i = 0; i < lanes.inner; ++i)
        next[i] += taps.weight[tap] * block[taps.index[tap] * lanes.inner + i];
      if ((tap + 1) % taps.count == 0) next += lanes.inner;
    }
  }
  return output;
}

/// `output` is a blank of the right type.
Tensor apply_taps(Resize::Mode mode, const Tensor& input, const std::vector<Resize::Taps>& taps,
                  Tensor output) {
  if (mode == Resize::Mode::nearest) {
    const Shape strides = dense_strides(input.shape());
    Offsets offsets(taps.size());
    for (std::size_t axis = 0; axis < taps.size(); ++axis) {
      for (const std::int64_t index : taps[axis].index) offsets[axis].push_back(index * strides[axis]);
    }
    copy_at(input, offsets, output);
    return output;
  }
  output = input;
  for (std::size_t axis = 0; axis < taps.size(); ++axis) {
    if (taps[axis].count > 1) output = filter_along(output, axis, taps[axis]);
  }
  return output;
}

}  // namespace

double cubic_weight(double a, double distance) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

void Resize::fields(FieldVisitor& visit) {
  visit("mode", mode);
  visit("coordinates", coordinates);
  visit("rounding", rounding);
  visit("aspect", aspect);
  visit("axes", axes);
  visit("cubic_coefficient", cubic_coefficient);
  visit("exclude_outside", exclude_outside);
  visit("antialias", antialias);
  visit("whole_sizes_only", whole_sizes_only);
}

std::vector<Resize::Taps> Resize::resolve(Operands inputs) const {
  std::vector<Taps> taps;
  for (const Axis& axis : resized_axes(*this, inputs)) taps.push_back(taps_along(*this, axis));
  return taps;
}

Inferred Resize::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 3);
  if (mode != Mode::nearest) expect_floats(inputs.first(1));
  if (!are_known(inputs, {1, 2})) return {};
  Shape shape;
  for (const Axis& axis : resized_axes(*this, inputs)) shape.push_back(axis.output);
  return one_output(inputs[0].type->element, shape);
}

std::vector<Tensor> Resize::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  Tensor output = call.make_output();
  if (output.size() == 0) return {output};
  return {apply_taps(mode, inputs[0], resolve(call.operands()), output)};
}

void CropAndResize::fields(FieldVisitor& visit) {
  resize.fields(visit);
  visit("outside", outside);
}

Inferred CropAndResize::infer(Operands inputs) const {
  expect_inputs(inputs, 1, 4);
  if (!is_given(inputs, 3)) fail_input("the region to crop is missing");
  return resize.infer(inputs.first(3));
}

std::vector<Tensor> CropAndResize::evaluate(Tensors inputs) const {
  const Call call(*this, inputs);
  if (call.output_type().size() == 0) return {call.make_output()};
  std::vector<Axis> axes = resized_axes(resize, call.operands().first(3));
  const Shape chosen = resize.axes.empty() ? first_integers(std::ssize(axes)) : resize.axes;
  const std::vector<float> region = to_floats(inputs[3]);
  if (region.size() != 2 * chosen.size())
    fail_input("the region needs {} numbers, not {}", 2 * chosen.size(), region.size());
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    Axis& axis = axes[normalize_axis(chosen[i], axes.size())];
    const std::pair crop{region[i], region[chosen.size() + i]};
    if (crop != std::pair{0.0F, 1.0F} || axis.input != axis.output) axis.crop = crop;
  }
  std::vector<Resize::Taps> taps;
  Offsets inside = broadcast_offsets(call.output_type().shape, call.output_type().shape);
  for (const Axis& axis : axes) {
    for (std::int64_t position = 0; axis.crop && position < axis.output; ++position) {
      const float source = source_coordinate(resize.coordinates, axis, position);
      if (!(source >= 0 && source <= axis.input - 1.0F)) inside[taps.size()][position] = kOutside;
    }
    taps.push_back(taps_along(resize, axis));
  }
  const Tensor filler = convert(make_tensor<float>({}, {outside}), inputs[0].type());
  Tensor output = broadcast_to(filler, call.output_type().shape);
  copy_at(apply_taps(resize.mode, inputs[0], taps, call.make_output()), inside, output);
  return {output};
}

}  // namespace boxkiln
