// Finishes a tile of sums, whose rows are pixels and whose columns are channels. Passing through shared
// memory gives each thread neighbouring channels to write, and lets the blocks of a cluster, which
// may each hold a part of every sum, add them up in a fixed order.
#pragma once

#include "layer.cuh"

template <class Layer, int Threads, int Rows, int Columns, int Split, int Pitch = Columns / 16 * 16 + 8>
class TileOutput {
 public:
  // Few enough residuals fit in registers all along, which hides their latency.
  static constexpr bool kEarlyResiduals =
      ceil_div(Rows * Columns, Split* Threads) * sizeof(typename Layer::Residual) <= 64;

  // `pixel_of` gives a row's pixel, or -1. This reads only constants.
  template <class PixelOf>
  DEVICE TileOutput(const LayerArguments& arguments, char* shared, int group, int first_column,
                    PixelOf pixel_of)
      : arguments_(arguments), shared_(shared) {
    const bool has_channel = Layer::kOutputs % Columns == 0 || first_column + column() < Layer::kOutputs;
    channel_ = has_channel ? group * Layer::kOutputs + first_column + column() : 0;
    bias_ = load<float, kWidth>(arguments.bias, channel_);
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const bool has_row = threadIdx.x < kRowsAtOnce * kPacks && own_row(pass) < kOwnRows && row(pass) < Rows;
      pixels_[pass] = has_channel && has_row ? pixel_of(row(pass)) : -1;
    }
  }

  DEVICE void fetch_residuals() {
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      if (pixels_[pass] >= 0)
        residuals_[pass] = load_residual<Layer, kWidth>(arguments_, pixels_[pass], channel_);
    }
  }

  // A row of 16 x 8 blocks in the layout of mma.sync.
  template <int Blocks>
  DEVICE void put(int first_row, int first_column, const float (&sums)[Blocks][4]) {
    float* to = reinterpret_cast<float*>(shared_) + (first_row + threadIdx.x % 32 / 4) * Pitch +
                first_column + threadIdx.x % 4 * 2;
    UNROLL for (int n = 0; n < Blocks; ++n) {
      store<float>(to, 8 * n, Pack<float, 2>{{sums[n][0], sums[n][1]}});
      store<float>(to, 8 * n + 8 * Pitch, Pack<float, 2>{{sums[n][2], sums[n][3]}});
    }
  }
  // The same for blocks of 16 channels by 8 pixels.
  template <int Blocks>
  DEVICE void put_transposed(int first_column, const float (&sums)[Blocks][4]) {
    float* to =
        reinterpret_cast<float*>(shared_) + threadIdx.x % 4 * 2 * Pitch + first_column + threadIdx.x % 32 / 4;
    UNROLL for (int n = 0; n < Blocks; ++n) {
      UNROLL for (int j = 0; j < 4; ++j) to[(8 * n + j % 2) * Pitch + j / 2 * 8] = sums[n][j];
    }
  }

  // Among the threads that hold sums, which come first in the block.
  static DEVICE void synchronize() { asm volatile("bar.sync 1, %0;" ::"n"(Threads) : "memory"); }

  // Follows `put`.
  DEVICE void write() {
    if constexpr (!kEarlyResiduals) fetch_residuals();
    if constexpr (Split == 1) {
      synchronize();
    } else {
      // The plain barrier would also wait for global memory.
      asm volatile(
          "fence.release.sync_restrict::shared::cta.cluster; barrier.cluster.arrive.relaxed.aligned;"
          "barrier.cluster.wait.aligned;" ::
              : "memory");
    }
    // All loads come before the first store, so that their latencies overlap.
    Pack<float, kWidth> totals[kPasses];
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      totals[pass] = bias_;
      UNROLL for (int part = 0; part < Split; ++part) {
        const auto sums = sums_of(part, pass);
        UNROLL for (int j = 0; j < kWidth; ++j) totals[pass][j] += sums[j];
      }
    }
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      if (pixels_[pass] >= 0)
        finish_pixel<Layer>(arguments_, pixels_[pass], channel_, totals[pass], residuals_[pass]);
    }
    // A block's shared memory must outlive the others' reads of it, which the stores above have waited for.
    if constexpr (Split > 1)
      asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  }

 private:
  // Another block's memory is read in whole sectors only if a thread takes 16 bytes.
  static constexpr int kWidth = Split > 1 || kSame<typename Layer::Output, float> ? 4 : 8;
  static constexpr int kPacks = Columns / kWidth;
  static constexpr int kRowsAtOnce = Threads / kPacks;
  static constexpr int kOwnRows = ceil_div(Rows, Split);
  static constexpr int kPasses = ceil_div(kOwnRows, kRowsAtOnce);

  static DEVICE int column() { return threadIdx.x % kPacks * kWidth; }
  static DEVICE int own_row(int pass) { return threadIdx.x / kPacks + pass * kRowsAtOnce; }
  static DEVICE int row(int pass) { return blockIdx.x % Split * kOwnRows + own_row(pass); }

  DEVICE Pack<float, kWidth> sums_of(int part, int pass) const {
    const float* from =
        reinterpret_cast<const float*>(shared_) + row(0) * Pitch + column() + pass * kRowsAtOnce * Pitch;
    if (pixels_[pass] < 0) return {};
    if constexpr (Split > 1) asm("mapa.u64 %0, %1, %2;" : "=l"(from) : "l"(from), "r"(part));
    return load<float, kWidth>(from, 0);
  }

  const LayerArguments& arguments_;
  char* shared_;
  int channel_;
  int pixels_[kPasses];
  Pack<float, kWidth> bias_;
  Raw<typename Layer::Residual, kWidth> residuals_[kPasses];
};
