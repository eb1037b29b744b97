#include <cstring>

#include "backend/cpu/steps/steps.h"
#include "graph/ops/detection.h"
#include "graph/ops/tap_table.h"

namespace boxkiln::cpu {
namespace {

/// The columns of the network's picture that a frame's content covers.
struct Content {
  Content(const Preprocess& op, const Frame& frame)
      : first(std::clamp<Index>(frame.left, 0, op.width)),
        count(std::clamp<Index>(frame.left + frame.content_width, first, op.width) - first) {}

  Index first;
  Index count;
};

/// Resizes as OpenCV's linear filter does.
class LinearRows {
 public:
  LinearRows(const Frame& frame, Content content) : frame_(frame), count_(content.count) {
    for (Index column = content.first; column < content.first + count_; ++column) {
      const LinearTap tap =
          linear_tap(column - frame.left, frame.width, frame.content_width, ResizeAxis::columns);
      positions_[0].push_back(3 * tap.first);
      positions_[1].push_back(3 * tap.second);
      weights_[0].push_back(tap.first_weight);
      weights_[1].push_back(tap.second_weight);
    }
    for (std::vector<std::uint32_t>& pixels : corners_) pixels.resize(count_);
    if (count_ > 0) line_.resize(3 * frame.width + 1);
  }

  void move_to(Index y) { row_ = read_rows(y); }

  /// One byte of each of the row's pixels, normalised.
  void write(int byte, float mean, float scale, float* output) const {
    execute(BlendPixelsJob{{corners_[0].data(), corners_[1].data(), corners_[2].data(), corners_[3].data()},
                           {weights_[0].data(), weights_[1].data()},
                           row_,
                           byte,
                           mean,
                           scale,
                           output,
                           count_});
  }

 private:
  LinearTap read_rows(Index y) {
    const LinearTap tap = linear_tap(y, frame_.height, frame_.content_height, ResizeAxis::rows);
    if (held_[0] != tap.first && held_[1] == tap.first) {
      std::swap_ranges(corners_.begin(), corners_.begin() + 2, corners_.begin() + 2);
      std::swap(held_[0], held_[1]);
    }
    hold(0, tap.first);
    hold(1, tap.second);
    return tap;
  }

  void hold(int slot, int source_row) {
    if (std::exchange(held_[slot], source_row) == source_row) return;
    // The copy has a spare byte, so that the last pixel too can be read as a word.
    const auto* source = reinterpret_cast<const std::uint8_t*>(frame_.address) + source_row * frame_.stride;
    std::memcpy(line_.data(), source, line_.size() - 1);
    for (int side = 0; side < 2; ++side) {
      const std::uint8_t* line = line_.data();
      std::uint32_t* pixel = corners_[2 * slot + side].data();
      for (const int position : positions_[side]) std::memcpy(pixel++, line + position, sizeof *pixel);
    }
  }

  Frame frame_;
  Index count_;
  LinearTap row_{};
  std::array<std::vector<int>, 2> positions_;
  std::array<std::vector<int>, 2> weights_;
  std::array<std::vector<std::uint32_t>, 4> corners_;
  std::array<int, 2> held_{-1, -1};  ///< The source rows that the upper and lower corners are from.
  std::vector<std::uint8_t> line_;
};

/// Resizes by the frame's table. A source row goes through the first pass once, and then waits in a ring.
class TabulatedRows {
 public:
  TabulatedRows(const Frame& frame, Content content) : frame_(frame), content_(content), table_(frame.taps) {
    if (content.count == 0) return;
    held_.resize(table_.most_rows(), -1);
    sums_.resize(3 * content.count);
    ring_.resize(held_.size() * sums_.size());
  }

  void move_to(Index y) {
    std::ranges::fill(sums_, 0);
    auto [source_row, weights] = table_.row(y);
    int* sums = sums_.data();
    const Index length = std::ssize(sums_);
    for (const int weight : weights) {
      const int* line = after_first_pass(source_row++);
#pragma omp simd
      for (Index at = 0; at < length; ++at) sums[at] += weight * line[at];
    }
  }

  void write(int byte, float mean, float scale, float* output) const {
    const int* sums = &sums_[byte * content_.count];
#pragma omp simd
    for (Index at = 0; at < content_.count; ++at)
      output[at] = (static_cast<float>(table_.after_rows(sums[at])) - mean) * scale;
  }

 private:
  /// One plane for each byte of a pixel.
  const int* after_first_pass(int source_row) {
    const std::size_t slot = source_row % held_.size();
    int* line = &ring_[slot * sums_.size()];
    if (std::exchange(held_[slot], source_row) == source_row) return line;
    const auto* source = reinterpret_cast<const std::uint8_t*>(frame_.address) + source_row * frame_.stride;
    for (Index at = 0; at < content_.count; ++at) {
      const Taps taps = table_.column(content_.first + at - frame_.left);
      const std::uint8_t* pixel = source + 3 * Index{taps.first};
      std::array<int, 3> sums{};
      for (const int weight : taps.weights) {
        sums = {sums[0] + weight * pixel[0], sums[1] + weight * pixel[1], sums[2] + weight * pixel[2]};
        pixel += 3;
      }
      for (int byte = 0; byte < 3; ++byte)
        line[byte * content_.count + at] = table_.after_columns(sums[byte]);
    }
    return line;
  }

  Frame frame_;
  Content content_;
  TapTable table_;
  std::vector<int> held_;  ///< The source row in each slot of the ring.
  std::vector<int> ring_;
  std::vector<int> sums_;
};

/// Writes these rows of one picture's three planes.
template <class Rows>
void write_rows(const Preprocess& op, const Frame& frame, Interval rows, float* planes) {
  const Content content(op, frame);
  Rows resized(frame, content);
  const bool swaps = op.bgr != (frame.is_bgr != 0);
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Index y = row - frame.top;
    const Index count = y >= 0 && y < frame.content_height ? content.count : 0;
    if (count > 0) resized.move_to(y);
    for (int channel = 0; channel < 3; ++channel) {
      float* output = planes + (channel * op.height + row) * op.width;
      const float padding = (op.padding(channel) - op.mean[channel]) * op.scale[channel];
      std::fill(output, output + content.first, padding);
      std::fill(output + content.first + count, output + op.width, padding);
      if (count > 0)
        resized.write(swaps ? 2 - channel : channel, op.mean[channel], op.scale[channel],
                      output + content.first);
    }
  }
}

}  // namespace

bool lower_preprocess(Builder& builder, const Node& node) {
  const auto* op = node.as<Preprocess>();
  if (op == nullptr) return false;
  const View frames = builder.dense(node.inputs[0]);
  const View output =
      builder.place_dense(node.outputs[0], op->channels_last ? Order{0, 3, 1, 2} : row_major(4));
  const Index rows = frames.shape[0] * op->height;
  const auto run = [=, settings = *op](const Task& task) {
    const Interval share = task.share(rows);
    for (Index row = share.begin; row < share.end;) {
      const Index image = row / settings.height;
      Frame frame{};
      std::memcpy(&frame, task.data<std::int64_t>(frames) + image * kFrameFields, sizeof frame);
      const Index top = image * settings.height;
      const Index end = std::min(share.end, top + settings.height);
      (settings.tabulated ? write_rows<TabulatedRows>
                          : write_rows<LinearRows>)(settings, frame, {row - top, end - top},
                                                    task.data(output) + 3 * top * settings.width);
      row = end;
    }
  };
  constexpr Index kRowsInTask = 64;  // Each task works out the columns' taps again.
  builder.add({kernel_tactic("preprocess"),
               {frames, output},
               builder.tasks_for(2.0 * output.size(), ceil_div(rows, kRowsInTask)),
               run});
  return true;
}

}  // namespace boxkiln::cpu
