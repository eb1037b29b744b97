#pragma once

#include <cstdint>
#include <span>

#include "backend/cpu/isa.h"
#include "graph/ops/epilogue.h"
#include "graph/ops/linear_resize.h"

// A job is one thread's share of a step. Sizes and strides count floats. No job touches memory outside its
// operands, and none may be given an output that overlaps an input unless it says so.
namespace boxkiln::cpu {

using Index = std::int64_t;

/// The half-open range [begin, end).
struct Interval {
  Index begin = 0;
  Index end = 0;
  Index size() const { return end - begin; }
};

/// A batch of pictures. Channels are adjacent unless a job says otherwise.
struct Pictures {
  float* data = nullptr;
  Index image_stride = 0;
  Index row_stride = 0;
  Index column_stride = 0;
  Index channel_stride = 1;

  float* at(Index image, Index row, Index column) const {
    return data + image * image_stride + row * row_stride + column * column_stride;
  }
};

/// A window sliding along one axis.
struct Slide {
  Index input = 1;
  Index output = 1;
  Index kernel = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad_begin = 0;
  Index pad_end = 0;

  Index origin(Index position) const { return position * stride - pad_begin; }
  /// The taps of an output position that fall in [low, high) of the input.
  Interval taps_within(Index position, Index low, Index high) const {
    const auto steps_to = [&](Index bound) {
      const Index distance = bound - origin(position);
      return std::clamp<Index>(dilation == 1 ? distance : ceil_div(distance, dilation), 0, kernel);
    };
    return {steps_to(low), steps_to(high)};
  }
  Interval taps(Index position) const { return taps_within(position, 0, input); }
  /// The output positions whose windows need no padding.
  Interval interior() const {
    const Index room = std::max<Index>(input + pad_begin - (kernel - 1) * dilation, 0);
    return {ceil_div(pad_begin, stride), std::min(ceil_div(room, stride), output)};
  }
};

/// A pixel of a batch of pictures.
struct Position {
  Index image;
  Index row;
  Index column;

  static Position of(Index pixel, Index height, Index width) {
    return {pixel / width / height, pixel / width % height, pixel % width};
  }
  /// By no more than is left of the row.
  void advance(Index count, Index height, Index width) {
    column += count;
    if (column == width) *this = {image, row + 1, 0};
    if (row == height) *this = {image + 1, 0, 0};
  }
};

/// What convolutions and pools have in common.
struct Layer {
  Slide rows;
  Slide columns;
  Index channels = 0;
  Index filters = 0;
  Pictures input;
  Pictures output;
  Pictures residual;
  Epilogue epilogue;
};

/// Channels are covered by whole vectors; the last one steps back over its neighbour instead of overhanging.
constexpr Index vector_start(Index vector, Index channels, Index lanes) {
  return std::max<Index>(std::min(vector * lanes, channels - lanes), 0);
}

/// Filters that are computed together: one to three vectors of them, or one filter for a dot product.
struct Panel {
  Index first = 0;   ///< A vector's number, or the filter's.
  int vectors = 0;   ///< 0 for a dot product, which needs adjacent input channels that fill whole vectors.
  Index offset = 0;  ///< In the packed weights: a bias for each lane, then each term's weights.
};

/// A convolution with one group. The input may have any strides.
struct ConvolveJob {
  /// Pixels whose window crosses an edge are copied to `scratch`, this many at a time.
  static constexpr int kEdgePixels = 24;

  const Layer& layer;
  const float* weights;
  std::span<const Panel> panels;
  /// For each term, in the order row, column, channel: where it lies from the window's corner.
  std::span<const Index> offsets;
  /// 0, 1, 2 and so on: the same for a copied window.
  const Index* copied_offsets;
  Interval pixels;
  float* scratch;

  template <Isa>
  void run() const;
};

/// A window over each channel alone.
struct ChannelWindowJob {
  enum class Mode { convolve, max, average, average_with_padding };

  const Layer& layer;
  Mode mode;
  /// For each vector of channels: its bias, then each tap's weights.
  const float* weights;
  Interval rows;  ///< Of the output, counted through the batch.

  template <Isa>
  void run() const;
};

/// One function over arrays. The output may be one of the operands.
struct MapJob {
  Activation function;
  std::array<const float*, 3> operands;
  float* output;
  Index count;

  template <Isa>
  void run() const;
};

using Triple = std::array<Index, 3>;

/// Copies planes of rows of columns of any four-byte elements.
struct CopyJob {
  Triple sizes;
  const float* source;
  Triple source_strides;
  float* target;
  Triple target_strides;

  template <Isa>
  void run() const;
};

/// Lines of `length` elements. `width` adjacent lines form a bundle; with a width of 1, elements are
/// adjacent.
struct Lines {
  const float* data = nullptr;
  Index length = 0;
  Index width = 1;
  Index bundle_stride = 0;
  Index element_stride = 0;
};

/// Works along lines. The output is dense: [bundles, length, width], or [bundles, width] for a reduction.
struct LinesJob {
  enum class Mode { sum, mean, max, min, softmax, layer_norm };

  Mode mode;
  Lines input;
  float* output;
  Interval bundles;
  Interval across;  ///< Which lines of each bundle.
  // For layer_norm, which needs a width of 1.
  const float* scale = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;

  template <Isa>
  void run() const;
};

/// Output position i blends inputs index[i * count + t] by weight[i * count + t].
struct AxisTaps {
  Index count;
  const std::int32_t* index;
  const float* weight;
};

struct ResizeJob {
  Pictures input;
  Pictures output;
  Index height;
  Index width;
  Index channels;
  AxisTaps row_taps;
  AxisTaps column_taps;
  Interval rows;  ///< Of the output, counted through the batch.

  template <Isa>
  void run() const;
};

/// Bilinear sampling of one picture, with zeros around it.
struct GridSampleJob {
  Pictures input;
  Index height;
  Index width;
  Index channels;
  bool align_corners;
  const float* grid;  ///< Dense pairs of x and y.
  float* output;      ///< Dense [points, channels].
  Index points;

  template <Isa>
  void run() const;
};

/// Finds the first of some boxes that is in a candidate's group and overlaps it by more than a threshold.
struct OverlapJob {
  enum Field { kLeft, kTop, kRight, kBottom, kArea, kGroup, kFields };

  std::array<float, kFields> candidate;
  const float* boxes;  ///< One array of `capacity` values for each field.
  Index capacity;
  Index count;
  float threshold;
  Index& found;  ///< `count` if there is none.

  template <Isa>
  void run() const;
};

/// One row of Preprocess. A pixel is a word with its three bytes lowest.
struct BlendPixelsJob {
  /// For each output pixel, its neighbours: upper left, upper right, lower left, lower right.
  std::array<const std::uint32_t*, 4> corners;
  std::array<const int*, 2> column_weights;
  LinearTap row;
  int byte;
  float mean;
  float scale;
  float* output;
  Index count;

  template <Isa>
  void run() const;
};

}  // namespace boxkiln::cpu
