// What the convolution kernels share. `Layer` is a generated struct of sizes, types and the epilogue.
#pragma once

#include "levels.cuh"

// In the order of the planner's LayerArgument.
struct LayerArguments {
  const char* data;
  const char* weights;
  const char* bias;
  const char* residual;
  char* output;
  const char* library_bias;
};

// Where a layer has 8-bit tensors, its bias is followed by a scale and a factor for each channel, and then by
// this. None is in the source, so that layers of one shape share a kernel.
struct alignas(16) LevelConstants {
  float data_zero;
  float residual_zero;
  float residual_step;
  int output_zero;
  char padding[16];  // The data's zero point, to copy where a window leaves the picture.

  template <class Layer>
  static DEVICE const LevelConstants& of(const LayerArguments& arguments) {
    return *reinterpret_cast<const LevelConstants*>(arguments.bias + 12 * Layer::kGroups * Layer::kOutputs);
  }
};

// What turns the sums of N neighbouring channels into results. With more values than channels, they repeat.
template <class Layer, int N>
struct Finish {
  DEVICE Finish() {}
  DEVICE Finish(const LayerArguments& arguments, int channel)
      : Finish(arguments.bias, Layer::kGroups * Layer::kOutputs, channel,
               Layer::kHasLevels ? LevelConstants::of<Layer>(arguments) : LevelConstants{}) {}
  DEVICE Finish(const char* lists, int length, int channel, const LevelConstants& constants)
      : bias(load<float, N>(lists, channel)), constants(constants) {
    if constexpr (Layer::kHasLevels) scales = load<float, N>(lists, length + channel);
    if constexpr (Layer::kDividesLast) factors = load<float, N>(lists, 2 * length + channel);
  }

  // What a sum starts from, and what it is once complete.
  DEVICE float start(int j) const { return Layer::kHasLevels ? 0 : bias[j]; }
  DEVICE float biased(float sum, int j) const {
    return Layer::kHasLevels ? fmaf(sum, scales[j % N], bias[j % N]) : sum;
  }

  template <int Count>
  DEVICE Pack<float, Count> added(const Raw<typename Layer::Residual, Count>& residual) const {
    Pack<float, Count> values;
    if constexpr (kIsLevel<typename Layer::Residual>) {
      values = centred(residual, constants.residual_zero);
    } else {
      values = widen(residual);
    }
    if constexpr (kIsLevel<typename Layer::Residual> || kIsLevel<typename Layer::Output>) {
      UNROLL for (int j = 0; j < Count; ++j) values[j] *= constants.residual_step;
    }
    return values;
  }

  template <class Sum, int Count>
  DEVICE auto levels(const Pack<Sum, Count>& sums,
                     const Raw<typename Layer::Residual, Count>& residual) const {
    Pack<float, Count> steps = added(residual);
    UNROLL for (int j = 0; j < Count; ++j) {
      steps[j] = Layer::epilogue(biased(sums[j], j), steps[j]);
      if constexpr (Layer::kDividesLast) steps[j] *= factors[j % N];
    }
    return to_levels<typename Layer::Output, Layer::kHasOutputZero>(steps, constants.output_zero);
  }

  Pack<float, N> bias, scales, factors;
  LevelConstants constants;
};

template <class Layer, int N>
DEVICE Raw<typename Layer::Residual, N> load_residual(const LayerArguments& arguments, int pixel,
                                                      int channel) {
  if constexpr (Layer::kResidualPitch == 0) {
    return {};
  } else {
    // Levels are padded further than a residual of floats.
    if (kIsLevel<typename Layer::Output> && !kIsLevel<typename Layer::Residual> &&
        channel >= round_up(Layer::kRealOutputs, 8))
      return {};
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

template <class Layer, class Sum, int N>
DEVICE void finish_pixel(const LayerArguments& arguments, int pixel, int channel, const Pack<Sum, N>& sums,
                         const Raw<typename Layer::Residual, N>& residual, const Finish<Layer, N>& finish) {
  const auto added = finish.added(residual);
  const int at = pixel * Layer::kOutputPitch + channel;
  Pack<float, N> biased;
  UNROLL for (int j = 0; j < N; ++j) biased[j] = finish.biased(sums[j], j);
  if constexpr (kIsLevel<typename Layer::Output>) {
    store_raw(arguments.output, at, finish.levels(sums, residual));
  } else if constexpr (kSame<typename Layer::Output, float16>) {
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
