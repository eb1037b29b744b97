// Convolution as a matrix product: rows are output pixels, columns are output channels, and the sum runs
// over taps and input channels. The blocks of a cluster may split the sum; they add up in a fixed order.
#pragma once

#include "tile_output.cuh"
#include "tile_product.cuh"

template <class Layer, class Product, int Rows, int Columns, int Stages, int Split>
class ImplicitGemm {
 public:
  DEVICE ImplicitGemm(const LayerArguments& arguments, const CacheHints& hints, char* shared)
      : arguments_(arguments), shared_(shared) {
    const unsigned tile = hints.block() / Split;
    part_ = blockIdx.x % Split;
    first_column_ = tile % kColumnTiles * Columns;
    group_ = tile / kColumnTiles % Layer::kGroups;
    first_pixel_ = tile / (kColumnTiles * Layer::kGroups) * Rows;
    locate_rows();
  }

  DEVICE void run() {
    UNROLL for (int step = 0; step < kAhead; ++step) fetch_weights(step, step);
    TileOutput<Layer, kThreads, Rows, Columns, Split> output(
        arguments_, shared_, group_, first_column_, [&](int row) {
          return kPixels % Rows == 0 || first_pixel_ + row < kPixels ? first_pixel_ + row : -1;
        });
    await_inputs();
    UNROLL for (int step = 0; step < kAhead; ++step) {
      fetch_data(step, step);
      commit_copies();
    }
    if constexpr (output.kEarlyResiduals) output.fetch_residuals();
    multiply();
    __syncthreads();
    UNROLL for (int m = 0; m < Product::kBlockRows; ++m) {
      output.put(Product::first_row(m), Product::first_column(0), product_.sums[m]);
    }
    output.write();
  }

 private:
  using Data = typename Layer::Data;
  static constexpr int kThreads = Product::kThreads;
  static constexpr int kPixels = Layer::kBatch * Layer::kOutputHeight * Layer::kOutputWidth;
  static constexpr int kColumnTiles = ceil_div(Layer::kOutputs, Columns);
  static constexpr int kChunkElements = 16 / sizeof(Data);
  static constexpr int kTapChunks = Layer::kInputs / kChunkElements;
  static constexpr int kChunks = Layer::kKernelHeight * Layer::kKernelWidth * kTapChunks;
  static constexpr int kSteps = ceil_div(ceil_div(kChunks, kRowChunks), Split);
  static constexpr int kStageBytes = (Rows + Columns) * kRowBytes;
  static constexpr int kProductsInFlight =
      Product::kAsynchronous && (Stages >= 4 || kSteps <= Stages) ? 1 : 0;
  static constexpr int kAhead = kSteps <= Stages ? kSteps : Stages - 1 - kProductsInFlight;
  static constexpr int kRowsAtOnce = kThreads / kRowChunks;
  static constexpr int kDataCopies = Rows / kRowsAtOnce;
  // Narrow pixels share cache lines with the neighbouring taps.
  static constexpr bool kReusedData = kTapChunks < kRowChunks && kChunks > kTapChunks;

  static DEVICE int copy_row(int copy) { return threadIdx.x / kRowChunks + copy * kRowsAtOnce; }
  DEVICE unsigned chunk_of(int step) const {
    return (part_ * kSteps + step) * kRowChunks + threadIdx.x % kRowChunks;
  }
  static DEVICE bool has_chunk(unsigned chunk) {
    return kSteps * Split * kRowChunks == kChunks || chunk < kChunks;
  }

  DEVICE void locate_rows() {
    UNROLL for (int copy = 0; copy < kDataCopies; ++copy) {
      // Rows past the end repeat the last pixel, and are not written.
      const unsigned pixel = min(first_pixel_ + copy_row(copy), kPixels - 1);
      const int x = pixel % Layer::kOutputWidth;
      const int y = pixel / Layer::kOutputWidth % Layer::kOutputHeight;
      const int image = pixel / (Layer::kOutputWidth * Layer::kOutputHeight);
      top_[copy] = Layer::kTransposed ? y + Layer::kPadTop : y * Layer::kStrideY - Layer::kPadTop;
      left_[copy] = Layer::kTransposed ? x + Layer::kPadLeft : x * Layer::kStrideX - Layer::kPadLeft;
      int origin = image * Layer::kHeight * Layer::kWidth;
      if (!Layer::kTransposed) origin += top_[copy] * Layer::kWidth + left_[copy];
      origin_[copy] = origin * Layer::kDataPitch + group_ * Layer::kInputs;
    }
  }

  DEVICE void fetch_data(int step, int stage) {
    const unsigned chunk = chunk_of(step);
    const unsigned tap = kChunks == kTapChunks ? 0 : chunk / kTapChunks;
    const int channel = (chunk - tap * kTapChunks) * kChunkElements;
    const int dy = tap / Layer::kKernelWidth * Layer::kDilationY;
    const int dx = tap % Layer::kKernelWidth * Layer::kDilationX;
    const char* to =
        shared_ + stage * kStageBytes + swizzled<kRowBytes>(copy_row(0), threadIdx.x % kRowChunks);
    UNROLL for (int copy = 0; copy < kDataCopies; ++copy) {
      bool valid = has_chunk(chunk);
      int offset = origin_[copy] + channel;
      if constexpr (Layer::kTransposed) {
        const int y = top_[copy] - dy;
        const int x = left_[copy] - dx;
        valid &= y % Layer::kStrideY == 0 && inside(y / Layer::kStrideY, Layer::kHeight) &&
                 x % Layer::kStrideX == 0 && inside(x / Layer::kStrideX, Layer::kWidth);
        offset += (y / Layer::kStrideY * Layer::kWidth + x / Layer::kStrideX) * Layer::kDataPitch;
      } else {
        if (Layer::kPadded)
          valid &= inside(top_[copy] + dy, Layer::kHeight) & inside(left_[copy] + dx, Layer::kWidth);
        offset += (dy * Layer::kWidth + dx) * Layer::kDataPitch;
      }
      const auto* from = reinterpret_cast<const char*>(reinterpret_cast<const Data*>(arguments_.data) +
                                                       (valid ? offset : 0));
      if (Layer::kPadsWithZeroPoint && !valid) from = LevelConstants::of<Layer>(arguments_).padding;
      copy_async<kReusedData>(to + copy * kRowsAtOnce * kRowBytes, from, valid || Layer::kPadsWithZeroPoint);
    }
  }

  DEVICE void fetch_weights(int step, int stage) {
    const unsigned chunk = chunk_of(step);
    const char* to =
        shared_ + stage * kStageBytes + swizzled<kRowBytes>(Rows + copy_row(0), threadIdx.x % kRowChunks);
    UNROLL for (int copy = 0; copy < ceil_div(Columns, kRowsAtOnce); ++copy) {
      if (Columns % kRowsAtOnce != 0 && copy_row(copy) >= Columns) break;
      const int column = first_column_ + copy_row(copy);
      const bool valid = has_chunk(chunk) && (Layer::kOutputs % Columns == 0 || column < Layer::kOutputs);
      const unsigned index = valid ? (group_ * Layer::kOutputs + column) * kChunks + chunk : 0;
      copy_async<false>(to + copy * kRowsAtOnce * kRowBytes, arguments_.weights + index * 16ULL, valid);
    }
  }

  DEVICE void multiply() {
    int stage = 0;
    int free_stage = kAhead % Stages;
    NO_UNROLL for (int step = 0; step < kSteps; ++step) {
      await_copies<kAhead - 1>();
      Product::publish();
      __syncthreads();
      const char* tiles = shared_ + stage * kStageBytes;
      constexpr int kUsedChunks = smaller(kChunks, kRowChunks);
      if constexpr (Product::kAsynchronous)
        product_.template add<kUsedChunks>(tiles, tiles + Rows * kRowBytes);
      if (kAhead < kSteps && step + kAhead < kSteps) {
        fetch_data(step + kAhead, free_stage);
        fetch_weights(step + kAhead, free_stage);
      }
      commit_copies();
      if constexpr (!Product::kAsynchronous)
        product_.template add<kUsedChunks>(tiles, tiles + Rows * kRowBytes);
      product_.template finish<kProductsInFlight>();
      stage = stage + 1 == Stages ? 0 : stage + 1;
      free_stage = free_stage + 1 == Stages ? 0 : free_stage + 1;
    }
    product_.template finish<0>();
  }

  const LayerArguments& arguments_;
  char* shared_;
  int part_, group_, first_pixel_, first_column_;
  int origin_[kDataCopies], top_[kDataCopies], left_[kDataCopies];
  Product product_;
};
