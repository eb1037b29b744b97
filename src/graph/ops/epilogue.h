#pragma once

#include "graph/ops/elementwise.h"
#include "graph/ops/levels.h"

namespace boxkiln {

/// What a layer needs to know of those of its tensors that hold 8-bit levels. Each of the data, the residual
/// and the output may, whatever the others are.
struct LayerLevels {
  int data_zero = 0;  ///< Padding counts as this level.
  int residual_zero = 0;
  float residual_step = 1;
  std::optional<Levels> output;

  bool operator==(const LayerLevels&) const = default;
};

/// What follows a sum of products: last(first(sum + bias) * scale + shift + residual).
/// Only passes fill it in, so it is never stored.
struct Epilogue {
  Activation first;
  float scale = 1;
  float shift = 0;
  Activation last;
  LayerLevels levels;

  bool operator==(const Epilogue&) const = default;
  float operator()(float biased, float residual) const {
    return last(first(biased) * scale + shift + residual);
  }
};

/// The inputs of Conv, ConvTranspose and Dense. The bias has one value for each output channel and the
/// residual has the output's shape; either may be left out.
///
/// Only Conv and Dense take levels. With 8-bit data the weights are int8 with no zero point, and the exact
/// sum is multiplied by kLayerScales, a constant for each output channel, before the bias is added.
/// An 8-bit output has kLayerOutputSteps: a constant list of one step, or of one for each channel.
enum LayerInput { kLayerData, kLayerWeights, kLayerBias, kLayerResidual, kLayerScales, kLayerOutputSteps };

}  // namespace boxkiln
