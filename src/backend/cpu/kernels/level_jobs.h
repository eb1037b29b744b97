#pragma once

#include "backend/cpu/kernels/jobs.h"

// The jobs that read or write 8-bit levels. The strides of their pictures count bytes.
namespace boxkiln::cpu {

/// A level of either sign.
using Byte = std::uint8_t;

/// Kernels compute on unsigned levels. Signed ones become those, and their zero point too, if this is
/// flipped.
constexpr Byte sign_bit(DataType element) {
  return element == DataType::int8 ? 0x80 : 0;
}

constexpr Byte unsigned_level(int level, DataType element) {
  return static_cast<Byte>(level) ^ sign_bit(element);
}

/// Pictures of floats or of levels, with adjacent channels.
struct AnyPictures {
  Byte* data = nullptr;
  DataType element = DataType::float32;
  Index image_stride = 0;
  Index row_stride = 0;
  Index column_stride = 0;

  Byte* at(Index image, Index row, Index column) const {
    return data + image * image_stride + row * row_stride + column * column_stride;
  }
};

/// One step for all elements, or one for each.
struct Steps {
  const float* values;
  bool is_uniform;
};

struct QuantizeJob {
  const float* input;
  Steps steps;
  Levels levels;
  Byte* output;
  Index count;

  template <Isa>
  void run() const;
};

struct DequantizeJob {
  const Byte* input;
  Steps steps;
  Levels levels;
  float* output;
  Index count;

  template <Isa>
  void run() const;
};

/// A part of an epilogue: activation(clip(x * gain + offset + residual * residual gain, low, high)).
struct FinishPass {
  /// The constants, which each filter has its own of.
  enum Field { kGain, kOffset, kResidualGain, kLow, kHigh, kFields };

  bool adds_residual = false;
  Activation activation;  ///< The last pass has none.
};

/// How a layer's sums become its results. The last pass counts steps from zero if the output has levels.
struct Finish {
  std::span<const FinishPass> passes;
  /// For each pass and field, `field_size` floats, which reach a vector beyond the filters.
  const float* constants;
  Index field_size;
  AnyPictures residual;
  AnyPictures output;
  int output_zero;
  Index height;
  Index width;
};

struct FinishJob {
  const Finish& finish;
  const float* sums;  ///< Of the first of these pixels and filters.
  Index pixel_stride;
  Interval pixels;  ///< Counted through the batch.
  Interval filters;

  template <Isa>
  void run() const;
};

/// Filters of one group that are finished together.
struct LevelPanel {
  static constexpr int kMostFilters = 64;

  Interval filters;
  Index first_channel;
  /// In the packed weights. Each tile of filters has a word a lane to start its sums from, then its weights.
  Index offset;
};

/// A convolution of levels with exact sums. Windows are copied to scratch space as words of terms, in the
/// order row, column, channel: four bytes for VNNI, and else two 16-bit numbers, since the older instruction
/// for bytes saturates.
struct ConvolveLevelsJob {
  static constexpr int kTilePixels = 6;
  static constexpr int kMostBlockPixels = 10 * kTilePixels;
  static constexpr int tile_vectors(Isa isa) { return isa == Isa::avx512 ? 4 : 2; }

  Slide rows;
  Slide columns;
  Index channels;  ///< Of one group.
  AnyPictures input;
  int zero;
  bool uses_vnni;
  Index words;  ///< In a window.
  const std::int32_t* weights;
  std::span<const LevelPanel> panels;
  const Finish& finish;
  Interval pixels;
  Index block_pixels;  ///< The windows that `scratch` holds, in whole tiles.
  std::byte* scratch;

  template <Isa>
  void run() const;
};

struct MaxLevelsJob {
  Slide rows;
  Slide columns;
  Index channels;
  AnyPictures input;
  AnyPictures output;
  Interval lines;  ///< Rows of the output, counted through the batch.

  template <Isa>
  void run() const;
};

/// CopyJob for elements of one byte.
struct CopyBytesJob {
  Triple sizes;
  const Byte* source;
  Triple source_strides;
  Byte* target;
  Triple target_strides;

  template <Isa>
  void run() const;
};

}  // namespace boxkiln::cpu
