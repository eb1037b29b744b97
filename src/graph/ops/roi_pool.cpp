#include "graph/ops/roi_pool.h"

#include <cmath>

#include "graph/operands.h"
#include "graph/ops/roi_align.h"

namespace boxkiln {
namespace {

struct Bin {
  std::int64_t start;
  std::int64_t end;
};

/// Cuts a side, whose ends both count, into bins along an axis of `size` pixels.
std::vector<Bin> bins_between(float from, float to, std::int64_t count, std::int64_t size) {
  const float first = std::round(from);
  const float step = std::fmax(std::round(to) - first + 1, 1.0F) / static_cast<float>(count);
  const auto pixel = [&](float offset) {
    return static_cast<std::int64_t>(std::fmin(std::fmax(first + offset, 0.0F), size));
  };
  std::vector<Bin> bins;
  for (std::int64_t bin = 0; bin < count; ++bin)
    bins.push_back({pixel(std::floor(bin * step)), pixel(std::ceil((bin + 1) * step))});
  return bins;
}

float largest_in(const float* plane, std::int64_t width, Bin rows, Bin columns) {
  if (rows.start >= rows.end || columns.start >= columns.end) return 0;
  float largest = -INFINITY;
  for (std::int64_t row = rows.start; row < rows.end; ++row)
    largest = std::max(
        largest, *std::max_element(plane + row * width + columns.start, plane + row * width + columns.end));
  return largest;
}

}  // namespace

void RoiPool::fields(FieldVisitor& visit) {
  visit("height", height);
  visit("width", width);
  visit("scale", scale);
}

Inferred RoiPool::infer(Operands inputs) const {
  expect_inputs(inputs, 2, 2);
  expect_floats(inputs);
  expect_rank(*inputs[0].type, 4, 4, "feature map");
  const Shape& boxes = inputs[1].type->shape;
  if (boxes.size() != 2 || boxes[1] != 5) fail_input("the boxes must be [R, 5], not {}", to_string(boxes));
  if (height < 1 || width < 1) fail_input("it cannot pool to {}x{}", height, width);
  return one_output(DataType::float32, {boxes[0], inputs[0].type->shape[1], height, width});
}

std::vector<Tensor> RoiPool::evaluate(Tensors inputs) const {
  Tensor output = Call(*this, inputs).make_output();
  if (output.size() == 0) return {output};
  const Shape& map = inputs[0].shape();
  const Shape whole_numbers = to_integers(inputs[1]);
  auto next = output.values<float>().begin();
  for (std::int64_t start = 0; start < inputs[1].size(); start += 5) {
    const std::span<const float> box = inputs[1].values<float>().subspan(start + 1, 4);
    const std::int64_t image = RoiAlign::checked_image(whole_numbers[start], map[0]);
    const std::vector<Bin> rows = bins_between(box[1] * scale, box[3] * scale, height, map[2]);
    const std::vector<Bin> columns = bins_between(box[0] * scale, box[2] * scale, width, map[3]);
    for (std::int64_t channel = 0; channel < map[1]; ++channel) {
      const float* plane = inputs[0].values<float>().data() + (image * map[1] + channel) * map[2] * map[3];
      for (const Bin row : rows) {
        for (const Bin column : columns) *next++ = largest_in(plane, map[3], row, column);
      }
    }
  }
  return {output};
}

}  // namespace boxkiln
