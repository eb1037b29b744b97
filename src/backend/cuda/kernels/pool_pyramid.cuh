// Several max-pools of one small FP16 picture, each wider than the last. A block keeps some channels of the
// whole picture in shared memory, and widens the window first along x and then along y.
#pragma once

#include "common.cuh"

template <int Height, int Width, int Channels, int BlockChannels, int Threads>
class PoolPyramid {
 public:
  DEVICE PoolPyramid(const char* data, int pitch) {
    for_each([&](int item) { maps_[0][item] = load_raw<float16, 8>(data, offset_of(item, pitch)); });
  }

  template <int Reach>
  DEVICE void widen(char* output, int pitch) {
    __syncthreads();
    for_each([&](int item) { maps_[1][item] = peak<Reach, Width, kPacks>(maps_[0], item); });
    __syncthreads();
    for_each([&](int item) {
      maps_[0][item] = peak<Reach, Height, Width * kPacks>(maps_[1], item);
      *reinterpret_cast<uint4*>(output + 2ULL * offset_of(item, pitch)) = maps_[0][item].words[0];
    });
  }

 private:
  using Halves = Raw<float16, 8>;
  static constexpr int kPacks = BlockChannels / 8;
  static constexpr int kItems = Height * Width * kPacks;

  template <class Action>
  static DEVICE void for_each(Action action) {
    for (int item = threadIdx.x; item < kItems; item += Threads) action(item);
  }

  static DEVICE int offset_of(unsigned item, int pitch) {
    constexpr int kShares = Channels / BlockChannels;
    return (blockIdx.x / kShares * Height * Width + item / kPacks) * pitch +
           blockIdx.x % kShares * BlockChannels + item % kPacks * 8;
  }

  template <int Reach, int Extent, int Stride>
  static DEVICE Halves peak(const Halves* map, unsigned item) {
    const int position = item / Stride % Extent;
    Halves best = map[item];
    UNROLL for (int step = -Reach; step <= Reach; ++step) {
      if (step == 0) continue;
      const Halves other = map[item + (clamp_index(position + step, Extent) - position) * Stride];
      UNROLL for (int j = 0; j < 4; ++j) asm(
          "max.NaN.f16x2 %0, %1, %2;" : "=r"(best.pairs[j]) : "r"(best.pairs[j]), "r"(other.pairs[j]));
    }
    return best;
  }

  static DEVICE Halves (*shared_maps())[kItems] {
    __shared__ Halves maps[2][kItems];
    return maps;
  }

  Halves (*maps_)[kItems] = shared_maps();
};
