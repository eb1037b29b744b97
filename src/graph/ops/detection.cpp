#include "graph/ops/detection.h"

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "boxkiln/detection.h"
#include "graph/ops/linear_resize.h"
#include "graph/ops/tap_table.h"

namespace boxkiln {
namespace {

std::vector<TensorType> output_types(const Op& op, Tensors inputs) {
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) types.push_back(type_of(input));
  std::vector<Operand> operands;
  for (const TensorType& type : types) operands.push_back({&type});
  return op.infer(operands).value_or(std::vector<TensorType>{});
}

int resized_byte(const Frame& frame, int x, int y, int channel) {
  const LinearTap column = linear_tap(x, frame.width, frame.content_width, ResizeAxis::columns);
  const LinearTap row = linear_tap(y, frame.height, frame.content_height, ResizeAxis::rows);
  const auto along = [&](int line) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(frame.address) + line * frame.stride + channel;
    return blend_columns(bytes[3 * column.first], bytes[3 * column.second], column);
  };
  return blend_rows(along(row.first), along(row.second), row);
}

int tabulated_byte(const Frame& frame, int x, int y, int channel) {
  const TapTable table(frame.taps);
  const Taps columns = table.column(x);
  const Taps rows = table.row(y);
  int sum = 0;
  for (std::int64_t row = 0; row < std::ssize(rows.weights); ++row) {
    const auto* bytes =
        reinterpret_cast<const std::uint8_t*>(frame.address) + (rows.first + row) * frame.stride + channel;
    int along = 0;
    for (std::int64_t column = 0; column < std::ssize(columns.weights); ++column)
      along += columns.weights[column] * bytes[3 * (columns.first + column)];
    sum += rows.weights[row] * table.after_columns(along);
  }
  return table.after_rows(sum);
}

void preprocess_frame(const Preprocess& op, const Frame& frame, float* output) {
  const auto byte_at = op.tabulated ? tabulated_byte : resized_byte;
  const bool swap_channels = op.bgr != (frame.is_bgr != 0);
  for (std::int64_t at = 0; at < op.height * op.width; ++at) {
    const std::int64_t x = at % op.width - frame.left;
    const std::int64_t y = at / op.width - frame.top;
    const bool inside = x >= 0 && x < frame.content_width && y >= 0 && y < frame.content_height;
    for (int channel = 0; channel < 3; ++channel) {
      const float pixel =
          inside ? byte_at(frame, x, y, swap_channels ? 2 - channel : channel) : op.padding(channel);
      output[op.channels_last ? 3 * at + channel : channel * op.height * op.width + at] =
          (pixel - op.mean[channel]) * op.scale[channel];
    }
  }
}

/// One row of SelectBoxes' output.
struct Candidate {
  Box box;
  float score;
  float class_id;
};
static_assert(sizeof(Candidate) == 6 * sizeof(float));

std::vector<Candidate> ranked_candidates(Tensors inputs, std::int64_t image, float least_score) {
  const auto boxes = inputs[0].values<float>();
  const auto scores = inputs[1].values<float>();
  const auto classes = inputs[2].values<float>();
  const std::int64_t count = inputs[1].shape()[1];
  std::vector<Candidate> found;
  for (std::int64_t at = image * count; at < (image + 1) * count; ++at) {
    if (!(scores[at] > least_score)) continue;
    const float* box = &boxes[4 * at];
    found.push_back({{box[0], box[1], box[2], box[3]}, scores[at], classes[at]});
  }
  std::ranges::stable_sort(found, std::greater{}, &Candidate::score);
  return found;
}

Box weighted_mean(const std::vector<Candidate>& group) {
  Box sum;
  float total = 0;
  for (const auto& [box, score, class_id] : group) {
    sum = {sum.x1 + score * box.x1, sum.y1 + score * box.y1, sum.x2 + score * box.x2,
           sum.y2 + score * box.y2};
    total += score;
  }
  return {sum.x1 / total, sum.y1 / total, sum.x2 / total, sum.y2 / total};
}

std::vector<Candidate> suppress(const std::vector<Candidate>& ranked, float iou, bool agnostic, bool blend) {
  // Each group is a winner and those that it suppresses.
  std::vector<std::vector<Candidate>> groups;
  for (const Candidate& candidate : ranked) {
    const auto home = std::ranges::find_if(groups, [&](const std::vector<Candidate>& group) {
      return (agnostic || group[0].class_id == candidate.class_id) &&
             intersection_over_union(group[0].box, candidate.box) > iou;
    });
    (home == groups.end() ? groups.emplace_back() : *home).push_back(candidate);
  }
  std::vector<Candidate> kept;
  for (const std::vector<Candidate>& group : groups) {
    kept.push_back(group[0]);
    if (blend) kept.back().box = weighted_mean(group);
  }
  return kept;
}

}  // namespace

float intersection_over_union(const Box& a, const Box& b) {
  const float width = std::min(a.x2, b.x2) - std::max(a.x1, b.x1);
  const float height = std::min(a.y2, b.y2) - std::max(a.y1, b.y1);
  if (!(width > 0 && height > 0)) return 0;
  const float shared = width * height;
  return shared / ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - shared);
}

Inferred Preprocess::infer(Operands inputs) const {
  const TensorType* frames = inputs.size() == 1 ? inputs[0].type : nullptr;
  if (frames == nullptr || frames->element != DataType::int64 || frames->rank() != 2 ||
      frames->shape[1] != kFrameFields) {
    fail_input("it takes one int64 tensor with {} numbers for each picture", kFrameFields);
  }
  if (height <= 0 || width <= 0) fail_input("it cannot make a picture of {}x{}", width, height);
  const std::int64_t batch = frames->shape[0];
  return std::vector<TensorType>{
      {DataType::float32, channels_last ? Shape{batch, height, width, 3} : Shape{batch, 3, height, width}}};
}

std::vector<Tensor> Preprocess::evaluate(Tensors inputs) const {
  Tensor output(DataType::float32, output_types(*this, inputs)[0].shape);
  for (std::int64_t image = 0; image < output.shape()[0]; ++image) {
    Frame frame{};
    std::memcpy(&frame, &inputs[0].values<std::int64_t>()[image * kFrameFields], sizeof frame);
    preprocess_frame(*this, frame, &output.values<float>()[image * 3 * height * width]);
  }
  return {output};
}

Inferred SelectBoxes::infer(Operands inputs) const {
  const auto is_float = [](const Operand& input) {
    return input.type != nullptr && input.type->element == DataType::float32;
  };
  if (inputs.size() != 4 || !std::ranges::all_of(inputs, is_float)) {
    fail_input("it takes boxes, scores, classes and settings, all float32");
  }
  const Shape& scores = inputs[1].type->shape;
  if (scores.size() != 2 || inputs[0].type->shape != Shape{scores[0], scores[1], 4} ||
      inputs[2].type->shape != scores || inputs[3].type->shape != Shape{3}) {
    fail_input("boxes of {}, scores of {}, classes of {} and settings of {} do not belong together",
               to_string(inputs[0].type->shape), to_string(scores), to_string(inputs[2].type->shape),
               to_string(inputs[3].type->shape));
  }
  return std::vector<TensorType>{{DataType::float32, {scores[0], scores[1], 6}},
                                 {DataType::int32, {scores[0]}}};
}

std::vector<Tensor> SelectBoxes::evaluate(Tensors inputs) const {
  const std::vector<TensorType> types = output_types(*this, inputs);
  Tensor rows(types[0].element, types[0].shape);
  Tensor counts(types[1].element, types[1].shape);
  const auto settings = inputs[3].values<float>();
  for (std::int64_t image = 0; image < counts.size(); ++image) {
    std::vector<Candidate> kept = ranked_candidates(inputs, image, settings[0]);
    if (suppression != Suppression::none) {
      kept = suppress(kept, settings[1], settings[2] != 0, suppression == Suppression::weighted);
    }
    std::ranges::copy(std::as_bytes(std::span(kept)),
                      rows.bytes().begin() + image * rows.shape()[1] * sizeof(Candidate));
    counts.values<std::int32_t>()[image] = static_cast<std::int32_t>(kept.size());
  }
  return {rows, counts};
}

}  // namespace boxkiln
