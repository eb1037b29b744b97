// Taking a row's elements best first, and top-k. One block takes one row, and needs only shared memory.
#pragma once

#include "common.cuh"

constexpr unsigned kWholeWarp = ~0U;

DEVICE constexpr int bits_in(int number) {
  return number == 0 ? 0 : 1 + bits_in(number / 2);
}

// A larger merit is a better rank. NaN counts as the largest value.
template <class T>
DEVICE unsigned merit_of(T value, bool largest = true) {
  unsigned bits = static_cast<unsigned>(static_cast<int>(value)) ^ 0x80000000U;
  if constexpr (kSame<T, float>) {
    bits = value == 0 ? 0 : __float_as_uint(value);
    bits = value != value ? ~0U : bits >> 31 ? ~bits : bits | 0x80000000U;
  }
  return largest ? bits : ~bits;
}

// Deals out positions a batch at a time, one to a thread: the larger merit first, then the lower position.
// So only as much of a long row is sorted as is used. `Cached` keeps the merits in dynamic shared memory.
// A row too long for that may instead keep its best `Pool` keys there, so that few batches read all of it.
template <int Length, int Threads, bool Cached, int Pool>
class Ranking {
 public:
  static constexpr int kLength = Length;
  static constexpr int kThreads = Threads;

  // Elements below `least_merit` are left out.
  template <class Merit>
  DEVICE Ranking(Merit merit_at, unsigned least_merit) : least_(uint64{least_merit} << kPositionBits) {
    if constexpr (Cached) each_position([&](int at) { cache()[at] = merit_at(at); });
    left_ = collect(merit_at, floor_, shared().keys, Threads);
  }

  DEVICE bool has_more() const { return left_ + below_floor_ > 0; }
  // This thread's, if it is below the batch's size.
  DEVICE int position() const { return kPositionMask - (key_ & kPositionMask); }

  // The size of the next batch: all that are left in the row or the pool, or from half of `most` to `most`, a
  // power of two.
  template <class Merit>
  DEVICE int next(Merit merit_at, int most) {
    // One batch is often enough.
    if (Pool > 0 && ceiling_ != kNoCeiling && (pooled_ == 0 || left_ == 0)) fill_pool(merit_at);
    int count = left_;
    if constexpr (Length > Threads) {
      const uint64 bound = left_ > most ? bound_for(merit_at, most) : floor_;
      if (left_ > most || ceiling_ != kNoCeiling) count = collect(merit_at, bound, shared().keys, Threads);
      ceiling_ = bound;
    }
    left_ -= count;
    Threads <= 256 || count <= 256 ? sort_few(count) : sort_many(count);
    return count;
  }

 private:
  // A key is a merit and then a position, counted down so that no key is 0.
  static constexpr int kPositionBits = bits_in(Length);
  static constexpr uint64 kPositionMask = (uint64{1} << kPositionBits) - 1;
  static constexpr uint64 kNoCeiling = ~uint64{0};

  struct Shared {
    uint64 keys[Threads];
    int histogram[Threads];
    int warp_totals[32];
    int count, digit, above;
  };
  static DEVICE Shared& shared() {
    __shared__ Shared memory;
    return memory;
  }
  static DEVICE uint64* pool() {
    extern __shared__ uint64 ranking_memory[];
    return ranking_memory;
  }
  static DEVICE unsigned* cache() { return reinterpret_cast<unsigned*>(pool()); }

  template <class Action>
  static DEVICE void each_position(Action action) {
    _Pragma("unroll 4") for (int first = 0; first < Length; first += Threads) {
      if (first + threadIdx.x < Length) action(first + threadIdx.x);
    }
  }

  template <class Merit, class Action>
  DEVICE void each_key_from(Merit merit_at, uint64 bound, Action action) const {
    const auto offer = [&](uint64 key) {
      if (key >= bound && key < ceiling_) action(key);
    };
    if (Pool > 0 && pooled_ > 0) {
      for (int slot = threadIdx.x; slot < pooled_; slot += Threads) offer(pool()[slot]);
    } else {
      each_position([&](int at) {
        offer(uint64{Cached ? cache()[at] : merit_at(at)} << kPositionBits | (kPositionMask - at));
      });
    }
  }

  // Counts the keys left that reach the bound, and lists them if they fit.
  template <class Merit>
  DEVICE int collect(Merit merit_at, uint64 bound, uint64* list, int room) const {
    __syncthreads();
    if (threadIdx.x == 0) shared().count = 0;
    __syncthreads();
    each_key_from(merit_at, bound, [&](uint64 key) {
      const int slot = atomicAdd(&shared().count, 1);
      if (slot < room) list[slot] = key;
    });
    __syncthreads();
    return shared().count;
  }

  template <class Merit>
  DEVICE void fill_pool(Merit merit_at) {
    const int all = left_ + below_floor_;
    pooled_ = 0;
    floor_ = least_;
    if (all > Pool) floor_ = bound_for(merit_at, Pool);
    left_ = pooled_ = collect(merit_at, floor_, pool(), Pool);
    below_floor_ = all - left_;
  }

  static DEVICE int running_total(int own) {
    const int lane = threadIdx.x % 32;
    UNROLL for (int gap = 1; gap < 32; gap *= 2) {
      const int earlier = __shfl_up_sync(kWholeWarp, own, gap);
      if (lane >= gap) own += earlier;
    }
    if (lane == 31) shared().warp_totals[threadIdx.x / 32] = own;
    __syncthreads();
    return own + __reduce_add_sync(kWholeWarp, lane < threadIdx.x / 32 ? shared().warp_totals[lane] : 0);
  }

  // Narrows in, a digit at a time, on the best key that does not fit, until enough lie clear above it.
  template <class Merit>
  DEVICE uint64 bound_for(Merit merit_at, int most) const {
    uint64 prefix = 0;
    int above = 0;
    int shift = 32 + kPositionBits;
    while (above < most / 2) {
      const int known = shift;
      shift = max(known - bits_in(Threads - 1), 0);
      shared().histogram[threadIdx.x] = 0;
      __syncthreads();
      each_key_from(merit_at, floor_, [&](uint64 key) {
        if ((key ^ prefix) >> known == 0) atomicAdd(&shared().histogram[(key ^ prefix) >> shift], 1);
      });
      __syncthreads();
      const int digit = Threads - 1 - threadIdx.x;
      const int own = shared().histogram[digit];
      const int through = above + running_total(own);
      if (through > most && through - own <= most) {
        shared().digit = digit;
        shared().above = through - own;
      }
      __syncthreads();
      prefix |= static_cast<uint64>(shared().digit) << shift;
      above = shared().above;
    }
    return prefix + (uint64{1} << shift);
  }

  // Each key counts those above it: more work than a sorting network, but none of it waits for the rest.
  DEVICE void sort_few(int count) {
    const bool has_key = threadIdx.x < count;
    int rank = 0;
    if (has_key) {
      key_ = shared().keys[threadIdx.x];
      _Pragma("unroll 8") for (int other = 0; other < count; ++other) rank += shared().keys[other] > key_;
    }
    __syncthreads();
    if (has_key) shared().keys[rank] = key_;
    __syncthreads();
    key_ = shared().keys[threadIdx.x];
  }

  // Bitonic, through shuffles while partners share a warp.
  DEVICE void sort_many(int count) {
    const int thread = threadIdx.x;
    const int padded = 1 << (32 - __clz(count - 1));
    key_ = thread < count ? shared().keys[thread] : 0;
    for (int run = 2; run <= padded; run *= 2) {
      const auto exchange = [&](int gap, uint64 other) {
        if ((key_ < other) == (((thread & gap) == 0) == ((thread & run) == 0))) key_ = other;
      };
      for (int gap = run / 2; gap >= 32; gap /= 2) {
        shared().keys[thread] = key_;
        __syncthreads();
        exchange(gap, shared().keys[thread ^ gap]);
        __syncthreads();
      }
      if (thread / 32 * 32 >= padded) continue;
      UNROLL for (int gap = 16; gap > 0; gap /= 2) {
        if (gap < run) exchange(gap, __shfl_xor_sync(kWholeWarp, key_, gap));
      }
    }
  }

  // Keys from the ceiling up have been dealt, and those from the least to the floor wait for a later pool.
  uint64 least_;
  uint64 floor_ = least_;
  uint64 ceiling_ = kNoCeiling;
  int left_;
  int below_floor_ = 0;
  int pooled_ = 0;
  uint64 key_;
};

template <class Ranking, int K, bool Largest, class Read, class WriteValue, class WritePosition>
DEVICE void top_k(Read read, WriteValue write_value, WritePosition write_position) {
  const int row = blockIdx.x;
  // Minus infinity often pads a row. Past the first K places it cannot be chosen, so it need not be ranked.
  constexpr bool kSkipsPadding = Largest && kSame<decltype(read(0, 0)), Pack<float, 1>>;
  const auto merit_at = [&](int at) {
    const auto value = read(row, at)[0];
    return kSkipsPadding && at >= K && value == -infinity() ? 0 : merit_of(value, Largest);
  };
  Ranking ranking(merit_at, kSkipsPadding ? 1 : 0);
  for (int done = 0; done < K;) {
    const int count = ranking.next(merit_at, K <= 256 ? smaller(Ranking::kThreads, 512) : Ranking::kThreads);
    const int k = done + threadIdx.x;
    if (threadIdx.x < count && k < K) {
      write_value(row, k, read(row, ranking.position()));
      write_position(row, k, splat<1, int64>(ranking.position()));
    }
    done += count;
  }
}
