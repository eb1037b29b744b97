// Depthwise convolution. A thread makes a small patch of pixels for N neighbouring channels, so that
// overlapping windows load each input once. Weights are FP32, as [tap][channel], and levels are
// multiplied as floats too, which is exact.
#pragma once

#include "layer.cuh"

template <class Layer, int N, int Height, int Width>
DEVICE void depthwise(const LayerArguments& arguments, const CacheHints& hints) {
  constexpr int kPacks = Layer::kOutputs / N;
  constexpr int kAcross = ceil_div(Layer::kOutputWidth, Width);
  constexpr int kDown = ceil_div(Layer::kOutputHeight, Height);
  constexpr int kSpanX = (Width - 1) * Layer::kStrideX + (Layer::kKernelWidth - 1) * Layer::kDilationX + 1;
  constexpr int kSpanY = (Height - 1) * Layer::kStrideY + (Layer::kKernelHeight - 1) * Layer::kDilationY + 1;

  const unsigned thread = hints.block() * blockDim.x + threadIdx.x;
  const int channel = thread % kPacks * N;
  const int left = thread / kPacks % kAcross * Width;
  const int top = thread / (kPacks * kAcross) % kDown * Height;
  const int image = thread / (kPacks * kAcross * kDown);

  Pack<float, N> weights[Layer::kKernelHeight][Layer::kKernelWidth];
  UNROLL for (int tap = 0; tap < Layer::kKernelHeight * Layer::kKernelWidth; ++tap) {
    weights[tap / Layer::kKernelWidth][tap % Layer::kKernelWidth] =
        load<float, N>(arguments.weights, tap * Layer::kOutputs + channel);
  }
  Pack<float, N> sums[Height][Width];
  const Finish<Layer, N> finish(arguments, channel);
  UNROLL for (int pixel = 0; pixel < Height * Width; ++pixel) {
    UNROLL for (int j = 0; j < N; ++j) sums[pixel / Width][pixel % Width][j] = finish.start(j);
  }
  await_inputs();
  if (image >= Layer::kBatch) return;

  const int first_y = top * Layer::kStrideY - Layer::kPadTop;
  const int first_x = left * Layer::kStrideX - Layer::kPadLeft;
  const int origin =
      ((image * Layer::kHeight + first_y) * Layer::kWidth + first_x) * Layer::kDataPitch + channel;
  UNROLL for (int dy = 0; dy < kSpanY; ++dy) {
    Pack<float, N> row[kSpanX];
    UNROLL for (int dx = 0; dx < kSpanX; ++dx) {
      Raw<typename Layer::Data, N> raw = {};
      if constexpr (Layer::kPadsWithZeroPoint)
        raw = load_raw<typename Layer::Data, N>(LevelConstants::of<Layer>(arguments).padding, 0);
      if (inside(first_y + dy, Layer::kHeight) && inside(first_x + dx, Layer::kWidth)) {
        raw = load_raw<typename Layer::Data, N>(arguments.data,
                                                origin + (dy * Layer::kWidth + dx) * Layer::kDataPitch);
      }
      if constexpr (kIsLevel<typename Layer::Data>) {
        row[dx] = centred(raw, finish.constants.data_zero);
      } else {
        row[dx] = widen(raw);
      }
    }
    UNROLL for (int y = 0; y < Height; ++y) {
      const int reach = dy - y * Layer::kStrideY;
      const int tap_y = reach / Layer::kDilationY;
      if (reach < 0 || reach % Layer::kDilationY != 0 || tap_y >= Layer::kKernelHeight) continue;
      UNROLL for (int x = 0; x < Width; ++x) {
        UNROLL for (int tap_x = 0; tap_x < Layer::kKernelWidth; ++tap_x) {
          const auto& input = row[x * Layer::kStrideX + tap_x * Layer::kDilationX];
          UNROLL for (int j = 0; j < N; ++j) sums[y][x][j] += input[j] * weights[tap_y][tap_x][j];
        }
      }
    }
  }

  UNROLL for (int y = 0; y < Height; ++y) {
    UNROLL for (int x = 0; x < Width; ++x) {
      if (top + y >= Layer::kOutputHeight || left + x >= Layer::kOutputWidth) continue;
      const int pixel = (image * Layer::kOutputHeight + top + y) * Layer::kOutputWidth + left + x;
      finish_pixel<Layer>(arguments, pixel, channel, sums[y][x],
                          load_residual<Layer, N>(arguments, pixel, channel), finish);
    }
  }
}
