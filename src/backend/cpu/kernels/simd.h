#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cstring>
#include <utility>

#include "backend/cpu/kernels/jobs.h"

#define BOXKILN_INLINE inline __attribute__((always_inline))
/// Lets arrays of vectors live in registers.
#define BOXKILN_UNROLL _Pragma("GCC unroll 32")

/// Makes this file's `run(const Job&)` the job's code for the instruction set being compiled.
#define BOXKILN_KERNEL(Job)  \
  template <Isa>             \
  void Job::run() const {    \
    BOXKILN_ISA::run(*this); \
  }                          \
  template void Job::run<Isa::BOXKILN_ISA>() const;

// The build names the namespace after the instruction set, so that the copies stay apart.
namespace boxkiln::cpu::BOXKILN_ISA {

inline constexpr Isa kIsa = Isa::BOXKILN_ISA;
inline constexpr int kLanes = lanes_of(kIsa);

using Vec = float __attribute__((vector_size(4 * kLanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Quad = float __attribute__((vector_size(16)));

BOXKILN_INLINE Vec splat(float value) {
  return value - Vec{};
}

/// 0, 1, 2 and so on.
BOXKILN_INLINE Ints lane_numbers() {
  Ints numbers{};
  BOXKILN_UNROLL
  for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

template <class V = Vec>
BOXKILN_INLINE V load(const float* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
BOXKILN_INLINE void store(float* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

/// The lanes past `count` are zero.
BOXKILN_INLINE Vec load(const float* from, Index count) {
  if (count >= kLanes) return load(from);
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1U << count) - 1, from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, reinterpret_cast<__m256i>(lane_numbers() < static_cast<int>(count)));
#else
  return Vec{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
#endif
}

BOXKILN_INLINE void store(float* to, Vec value, Index count) {
  if (count >= kLanes) return store(to, value);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1U << count) - 1, value);
#else
  // In pieces, because AVX2's masked store is slow on AMD.
  Quad part{value[0], value[1], value[2], value[3]};
  if (kLanes > 4 && (count & 4) != 0) {
    store(to, part);
    to += 4;
    part = Quad{value[kLanes - 4], value[kLanes - 3], value[kLanes - 2], value[kLanes - 1]};
  }
  if ((count & 2) != 0) {
    std::memcpy(to, &part, 2 * sizeof(float));
    to += 2;
    part[0] = part[2];
  }
  if ((count & 1) != 0) *to = part[0];
#endif
}

// These two give `b` if either is NaN.
BOXKILN_INLINE Vec max(Vec a, Vec b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

BOXKILN_INLINE Vec min(Vec a, Vec b) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_min_ps(a, b);
#else
  return a < b ? a : b;
#endif
}

/// Keeps a value in a register, where the compiler would load it again for each use.
BOXKILN_INLINE Vec pinned(Vec value) {
#ifdef __x86_64__
  asm("" : "+v"(value));
#endif
  return value;
}

/// Lane i of the result is lane `pick(i)` of `a` followed by `b`.
template <class Pick>
BOXKILN_INLINE Vec shuffle(Vec a, Vec b, Pick /*pick*/) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(a, b, Pick{}(kLane)...);
  }
  (std::make_integer_sequence<int, kLanes>{});
}

/// Every lane becomes the combination of all.
template <int kDistance = kLanes / 2, class Combine>
BOXKILN_INLINE Vec across_lanes(Vec value, Combine combine) {
  if constexpr (kDistance == 0) {
    return value;
  } else {
    const Vec other = shuffle(value, value, [](int lane) { return lane ^ kDistance; });
    return across_lanes<kDistance / 2>(combine(value, other), combine);
  }
}

BOXKILN_INLINE Vec sum_of_lanes(Vec value) {
  return across_lanes(value, [](Vec a, Vec b) { return a + b; });
}

/// Calls `action(position, count)` for each vector of an array; only the last may be short.
template <class Action>
BOXKILN_INLINE void for_vectors(Index size, Action action) {
  Index at = 0;
  for (; at + kLanes <= size; at += kLanes) action(at, kLanes);
  if (at < size) action(at, size - at);
}

/// Covers [0, size) with whole pieces, the last of which may step back. Needs size >= kPiece.
template <int kPiece, class Action>
BOXKILN_INLINE void for_pieces(Index size, Action action) {
  for (Index at = 0; at + kPiece < size; at += kPiece) action(at);
  action(size - kPiece);
}

}  // namespace boxkiln::cpu::BOXKILN_ISA
