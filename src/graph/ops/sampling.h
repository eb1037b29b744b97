#pragma once

#include "graph/op.h"

namespace boxkiln {

/// Inputs: data, scales (optional), sizes (optional).
struct Resize final : Op {
  BOXKILN_OP(Resize);
  void fields(FieldVisitor& visit) override;

  /// Along one axis, output i is the sum over t < count of weight[i * count + t] * input[index[i * count +
  /// t]].
  struct Taps {
    int count = 1;
    std::vector<std::int32_t> index;
    std::vector<float> weight;
  };
  /// One for every axis; an untouched axis has one tap that maps i to i.
  std::vector<Taps> resolve(Operands inputs) const;

  enum class Mode { nearest, linear, cubic };
  enum class Coordinates {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    align_corners,
    asymmetric,
    tf_half_pixel_for_nn
  };
  enum class Rounding { prefer_floor, prefer_ceil, floor, ceil, ceil_when_shrinking };
  /// With `sizes`: meet them all, or use one scale that fits inside them or covers them.
  enum class Aspect { stretch, not_larger, not_smaller };
  Mode mode = Mode::nearest;
  Coordinates coordinates = Coordinates::half_pixel;
  Rounding rounding = Rounding::prefer_floor;
  Aspect aspect = Aspect::stretch;
  Shape axes;  ///< Those that the scales or sizes are for. Empty means all.
  float cubic_coefficient = -0.75F;
  bool exclude_outside = false;
  bool antialias = false;
  /// A scale that gives a fractional size is an error.
  bool whole_sizes_only = false;
};

/// Inputs: those of Resize, then where to start and end along each of its axes, from 0 to 1: all the starts
/// and then all the ends. TensorFlow's way to cut out a box.
struct CropAndResize final : Op {
  BOXKILN_OP(CropAndResize);
  void fields(FieldVisitor& visit) override;

  Resize resize;  ///< Its `coordinates` have no effect.
  float outside = 0;
};

/// Inputs: data [N, C, H, W], grid [N, OH, OW, 2] of x and y in [-1, 1]; or the same with other spatial axes.
struct GridSample final : Op {
  BOXKILN_OP(GridSample);
  void fields(FieldVisitor& visit) override;

  enum class Mode { linear, nearest, cubic };
  enum class Padding { zeros, border, reflection };
  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  bool align_corners = false;
};

/// The weight of a pixel at this distance in Keys' cubic filter with coefficient `a`.
double cubic_weight(double a, double distance);

}  // namespace boxkiln
