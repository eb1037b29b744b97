// Finishes a tile of sums, whose rows are pixels and whose columns are channels. Passing through shared
// memory gives each thread neighbouring channels to write, and lets the blocks of a cluster, which
// may each hold a part of every sum, add them up in a fixed order.
#pragma once

#include "layer.cuh"

template <class Layer, int Threads, int Rows, int Columns, int Split, int Pitch = Columns / 16 * 16 + 8>
class TileOutput {
 public:
  using Sum = typename Layer::Sum;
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
    finish_ = {arguments, channel_};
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
  DEVICE void put(int first_row, int first_column, const Sum (&sums)[Blocks][4]) {
    Sum* to = reinterpret_cast<Sum*>(shared_) + (first_row + threadIdx.x % 32 / 4) * Pitch + first_column +
              threadIdx.x % 4 * (kInterleaved ? 4 : 2);
    UNROLL for (int n = 0; n < Blocks; n += kInterleaved ? 2 : 1) {
      UNROLL for (int j = 0; j < 4; j += 2) {
        if constexpr (kInterleaved) {
          store<Sum>(to, 8 * n + 4 * j * Pitch,
                     Pack<Sum, 4>{{sums[n][j], sums[n + 1][j], sums[n][j + 1], sums[n + 1][j + 1]}});
        } else {
          store<Sum>(to, 8 * n + 4 * j * Pitch, Pack<Sum, 2>{{sums[n][j], sums[n][j + 1]}});
        }
      }
    }
  }
  // The same for blocks of 16 channels by 8 pixels.
  template <int Blocks>
  DEVICE void put_transposed(int first_column, const Sum (&sums)[Blocks][4]) {
    Sum* to = reinterpret_cast<Sum*>(shared_) + threadIdx.x % 4 * 2 * Pitch + first_column +
              threadIdx.x % 32 / 4 * (kInterleaved ? 2 : 1);
    UNROLL for (int n = 0; n < Blocks; ++n) {
      UNROLL for (int j = 0; j < 4; ++j) to[(8 * n + j % 2) * Pitch + j / 2 * (kInterleaved ? 1 : 8)] =
          sums[n][j];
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
    Pack<Sum, kWidth> totals[kPasses];
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      UNROLL for (int j = 0; j < kWidth; ++j) totals[pass][j] = finish_.start(j);
      UNROLL for (int part = 0; part < Split; ++part) {
        const auto sums = sums_of(part, pass);
        UNROLL for (int j = 0; j < kWidth; ++j) totals[pass][j] += sums[j];
      }
    }
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      if (pixels_[pass] >= 0)
        finish_pixel<Layer>(arguments_, pixels_[pass], channel_, totals[pass], residuals_[pass], finish_);
    }
    // A block's shared memory must outlive the others' reads of it, which the stores above have waited for.
    if constexpr (Split > 1)
      asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  }

 private:
  // See `interleaved` in plan/weights.cpp.
  static constexpr bool kInterleaved = kIsLevel<typename Layer::Output>;
  // Another block's memory is read in whole sectors only if a thread takes 16 bytes.
  static constexpr int kWidth = Split > 1 || kSame<typename Layer::Output, float> ? 4 : 8;
  static constexpr int kPacks = Columns / kWidth;
  static constexpr int kRowsAtOnce = Threads / kPacks;
  static constexpr int kOwnRows = ceil_div(Rows, Split);
  static constexpr int kPasses = ceil_div(kOwnRows, kRowsAtOnce);

  static DEVICE int column() { return threadIdx.x % kPacks * kWidth; }
  static DEVICE int own_row(int pass) { return threadIdx.x / kPacks + pass * kRowsAtOnce; }
  static DEVICE int row(int pass) { return blockIdx.x % Split * kOwnRows + own_row(pass); }

  DEVICE Pack<Sum, kWidth> sums_of(int part, int pass) const {
    const Sum* from =
        reinterpret_cast<const Sum*>(shared_) + row(0) * Pitch + column() + pass * kRowsAtOnce * Pitch;
    if (pixels_[pass] < 0) return {};
    if constexpr (Split > 1) asm("mapa.u64 %0, %1, %2;" : "=l"(from) : "l"(from), "r"(part));
    return load<Sum, kWidth>(from, 0);
  }

  const LayerArguments& arguments_;
  char* shared_;
  int channel_;
  int pixels_[kPasses];
  Finish<Layer, kWidth> finish_;
  Raw<typename Layer::Residual, kWidth> residuals_[kPasses];
};
