#pragma once

#include "build/int8/spread.h"
#include "passes/quantize_layers.h"

namespace boxkiln::int8 {

/// How errors reach a layer's sums, taking its data's channels to be independent. Noise is the squared error
/// of a filter's sum over its variance, averaged over the filters.
class LayerNoise {
 public:
  LayerNoise(FilterBank bank, std::span<const Channel> data);

  /// The noise that comes of a mean squared error of 1 in this channel.
  double gain(std::size_t channel) const { return gains_[channel]; }
  /// The noise that comes of rounding the weights, once they have taken in these steps of the channels.
  double of_weights(std::span<const float> steps) const;

 private:
  FilterBank bank_;
  std::vector<double> variances_;  ///< Of each channel.
  std::vector<float> peaks_;       ///< The largest magnitude in each kernel.
  std::vector<double> shares_;     ///< For each filter, the noise of a squared error of 1.
  std::vector<double> gains_;
};

}  // namespace boxkiln::int8
