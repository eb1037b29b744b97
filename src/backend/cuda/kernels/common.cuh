// What every kernel uses. Like all kernel files it includes no toolkit header, which keeps NVRTC fast.
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define NO_UNROLL _Pragma("unroll 1")

using int8 = signed char;
using uint8 = unsigned char;
using int32 = int;
using int64 = long long;
using uint64 = unsigned long long;
using float32 = float;
using boolean = bool;
struct float16 {
  unsigned short bits;
};

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

DEVICE constexpr int ceil_div(int a, int b) {
  return (a + b - 1) / b;
}
DEVICE constexpr int round_up(int a, int b) {
  return ceil_div(a, b) * b;
}
DEVICE constexpr int larger(int a, int b) {
  return a > b ? a : b;
}
DEVICE constexpr int smaller(int a, int b) {
  return a < b ? a : b;
}
DEVICE int clamp_index(int index, int size) {
  return min(max(index, 0), size - 1);
}
DEVICE bool inside(int index, int size) {
  return static_cast<unsigned>(index) < static_cast<unsigned>(size);
}
DEVICE float infinity() {
  return __int_as_float(0x7f800000);
}

// A kernel may start while the one before it still runs. Until this call it may read only constants.
DEVICE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The runtime's CacheHints, which every kernel is given.
struct CacheHints {
  const char* upcoming;
  unsigned upcoming_bytes;
  unsigned backwards;

  DEVICE unsigned block() const { return backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x; }
  DEVICE void prefetch() const {
#if __CUDA_ARCH__ >= 900
    constexpr unsigned kPiece = 16384;
    if (threadIdx.x != 0) return;
    NO_UNROLL for (uint64 at = uint64{blockIdx.x} * kPiece; at < upcoming_bytes;
                   at += uint64{gridDim.x} * kPiece) {
      asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(upcoming + at),
                   "r"(min(kPiece, upcoming_bytes - static_cast<unsigned>(at))));
    }
#endif
  }
};

// Neighbouring elements along one axis.
template <class T, int N>
struct Pack {
  T lane[N];
  DEVICE T& operator[](int j) { return lane[N == 1 ? 0 : j]; }
  DEVICE const T& operator[](int j) const { return lane[N == 1 ? 0 : j]; }
};

template <int N, class T>
DEVICE Pack<T, N> splat(T value) {
  Pack<T, N> result;
  UNROLL for (int j = 0; j < N; ++j) result[j] = value;
  return result;
}

template <int Bytes>
DEVICE auto word_of() {
  if constexpr (Bytes == 1) {
    return uint8{};
  } else if constexpr (Bytes == 2) {
    return static_cast<unsigned short>(0);
  } else if constexpr (Bytes == 4) {
    return 0U;
  } else if constexpr (Bytes == 8) {
    return uint2{};
  } else {
    return uint4{};
  }
}

// A pack as it lies in memory, moved with the widest accesses.
template <class Stored, int N>
union Raw {
  using Word = decltype(word_of<sizeof(Stored) * N>());
  static constexpr int kWords = sizeof(Stored) * N / sizeof(Word);
  Word words[kWords];
  Stored lane[N];
  unsigned pairs[(N + 1) / 2];
};

template <class Stored, int N>
DEVICE Raw<Stored, N> load_raw(const void* base, int index) {
  using Word = typename Raw<Stored, N>::Word;
  const auto* words = reinterpret_cast<const Word*>(static_cast<const Stored*>(base) + index);
  Raw<Stored, N> raw;
  UNROLL for (int w = 0; w < Raw<Stored, N>::kWords; ++w) raw.words[w] = words[w];
  return raw;
}

template <class Stored, int N>
DEVICE void store_raw(void* base, int index, const Raw<Stored, N>& raw) {
  auto* words = reinterpret_cast<typename Raw<Stored, N>::Word*>(static_cast<Stored*>(base) + index);
  UNROLL for (int w = 0; w < Raw<Stored, N>::kWords; ++w) words[w] = raw.words[w];
}

template <class Stored, int N>
DEVICE auto widen(const Raw<Stored, N>& raw) {
  if constexpr (kSame<Stored, float16>) {
    Pack<float, N> result;
    UNROLL for (int j = 0; j < N; ++j) asm("cvt.f32.f16 %0, %1;" : "=f"(result[j]) : "h"(raw.lane[j].bits));
    return result;
  } else {
    Pack<Stored, N> result;
    UNROLL for (int j = 0; j < N; ++j) result[j] = raw.lane[j];
    return result;
  }
}

template <class Stored, int N>
DEVICE auto load(const void* base, int index) {
  return widen(load_raw<Stored, N>(base, index));
}

DEVICE unsigned to_halves(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

template <class Stored, class T, int N>
DEVICE void store(void* base, int index, const Pack<T, N>& value) {
  Raw<Stored, N> raw;
  if constexpr (!kSame<Stored, float16>) {
    UNROLL for (int j = 0; j < N; ++j) raw.lane[j] = value[j];
  } else if constexpr (N == 1) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(raw.lane[0].bits) : "f"(value[0]));
  } else {
    UNROLL for (int j = 0; j < N; j += 2) raw.pairs[j / 2] = to_halves(value[j], value[j + 1]);
  }
  store_raw(base, index, raw);
}

template <class Stored, class T, int N>
DEVICE void store_apart(void* base, int index, int stride, const Pack<T, N>& value) {
  UNROLL for (int j = 0; j < N; ++j) store<Stored>(base, index + j * stride, splat<1>(value[j]));
}
