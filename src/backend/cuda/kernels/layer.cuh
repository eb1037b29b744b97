// What the convolution kernels share. `Layer` is a generated struct of sizes, types and the epilogue.
#pragma once

#include "common.cuh"

// In the order of the planner's LayerArgument.
struct LayerArguments {
  const char* data;
  const char* weights;
  const char* bias;
  const char* residual;
  char* output;
  const char* library_bias;
};

template <class Layer, int N>
DEVICE Raw<typename Layer::Residual, N> load_residual(const LayerArguments& arguments, int pixel,
                                                      int channel) {
  if constexpr (Layer::kResidualPitch == 0) {
    return {};
  } else {
    return load_raw<typename Layer::Residual, N>(arguments.residual, pixel * Layer::kResidualPitch + channel);
  }
}

// The next layer multiplies the padding by zero, so it has to be finite.
template <class Layer>
DEVICE bool is_padding(int channel) {
  return Layer::kRealOutputs % 8 != 0 && channel >= Layer::kRealOutputs;
}

template <class Layer>
DEVICE unsigned without_padding(unsigned halves, int low_channel, int high_channel) {
  return halves & ((is_padding<Layer>(low_channel) ? 0 : 0xFFFFU) |
                   (is_padding<Layer>(high_channel) ? 0 : 0xFFFF0000U));
}

template <class Layer, int N>
DEVICE void finish_pixel(const LayerArguments& arguments, int pixel, int channel, Pack<float, N> biased,
                         const Raw<typename Layer::Residual, N>& residual) {
  const auto added = widen(residual);
  const int at = pixel * Layer::kOutputPitch + channel;
  if constexpr (kSame<typename Layer::Output, float16>) {
    Pack<unsigned, N / 2> pairs;
    UNROLL for (int j = 0; j < N; j += 2) {
      pairs[j / 2] = without_padding<Layer>(
          Layer::half_epilogue({{biased[j], biased[j + 1]}}, {{added[j], added[j + 1]}}), channel + j,
          channel + j + 1);
    }
    store<unsigned>(arguments.output + 2ULL * at, 0, pairs);
  } else {
    UNROLL for (int j = 0; j < N; ++j) biased[j] =
        is_padding<Layer>(channel + j) ? 0 : Layer::epilogue(biased[j], added[j]);
    store<float>(arguments.output, at, biased);
  }
}
