#pragma once

#include "backend/cpu/kernels/level_jobs.h"
#include "backend/cpu/kernels/simd.h"

// Vectors of levels.
namespace boxkiln::cpu::BOXKILN_ISA {

template <class T, int kCount>
struct VectorOf {
  // An alias declaration would drop the attribute.
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};
template <int kCount>
using Bytes = typename VectorOf<Byte, kCount>::Type;

template <int kCount>
BOXKILN_INLINE Bytes<kCount> load_bytes(const Byte* from) {
  Bytes<kCount> value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
BOXKILN_INLINE void store_bytes(void* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

/// Calls `action.operator()<kPiece>()` with the longest piece that fits in `size` bytes.
template <int kLongest, class Action>
BOXKILN_INLINE void with_piece(Index size, Action action) {
  if constexpr (kLongest > 1) {
    if (size < kLongest) return with_piece<kLongest / 2>(size, action);
  }
  action.template operator()<kLongest>();
}

/// A byte from each in turn.
template <int kCount>
BOXKILN_INLINE Bytes<2 * kCount> interleaved(Bytes<kCount> a, Bytes<kCount> b) {
  return [&]<int... kByte>(std::integer_sequence<int, kByte...>) {
    return __builtin_shufflevector(a, b, (kByte / 2 + kByte % 2 * kCount)...);
  }
  (std::make_integer_sequence<int, 2 * kCount>{});
}

/// A byte in each lane, unsigned. The lanes past `count` are zero.
BOXKILN_INLINE Ints load_levels(const Byte* from, Index count) {
#if defined(__AVX512F__)
  const __m128i bytes = count >= kLanes ? reinterpret_cast<__m128i>(load_bytes<kLanes>(from))
                                        : _mm_maskz_loadu_epi8((1U << count) - 1, from);
  return reinterpret_cast<Ints>(_mm512_maskz_cvtepu8_epi32(UINT16_MAX, bytes));
#else
  std::uint64_t word = 0;
  if (count >= kLanes) {
    std::memcpy(&word, from, kLanes);
  } else {
    for (Index lane = 0; lane < count; ++lane) word |= std::uint64_t{from[lane]} << 8 * lane;
  }
#if defined(__AVX2__)
  return reinterpret_cast<Ints>(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(word)));
#else
  const auto bytes = static_cast<std::int32_t>(word);
  return Ints{bytes, bytes >> 8, bytes >> 16, bytes >> 24} & UINT8_MAX;
#endif
#endif
}

/// The low bytes of the first `count` lanes.
BOXKILN_INLINE void store_levels(Byte* to, Ints levels, Index count) {
#if defined(__AVX512F__)
  const __m128i bytes = _mm512_maskz_cvtepi32_epi8(UINT16_MAX, reinterpret_cast<__m512i>(levels));
  if (count >= kLanes) return store_bytes(to, bytes);
  _mm_mask_storeu_epi8(to, (1U << count) - 1, bytes);
#else
#if defined(__AVX2__)
  constexpr int kEveryFourth = 0x0C080400;
  const __m256i halves =
      _mm256_shuffle_epi8(reinterpret_cast<__m256i>(levels), _mm256_set1_epi32(kEveryFourth));
  const std::uint64_t word = _mm_cvtsi128_si64(
      _mm_unpacklo_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
#else
  levels &= UINT8_MAX;
  const std::uint32_t word = levels[0] | levels[1] << 8 | levels[2] << 16 | levels[3] << 24;
#endif
  if (count >= kLanes) return store_bytes(to, word);
  for (Index lane = 0; lane < count; ++lane) to[lane] = static_cast<Byte>(word >> 8 * lane);
#endif
}

BOXKILN_INLINE Vec to_floats(Ints value) {
  return __builtin_convertvector(value, Vec);
}

/// Adds to each lane the products of its terms: four unsigned bytes by signed ones with VNNI, or else two
/// 16-bit numbers. In assembly, since no target of the build has VNNI, and compilers copy these sums about.
template <bool kUsesVnni>
BOXKILN_INLINE void add_products(Ints& sums, Ints data, Ints weights) {
#if defined(__AVX2__)
  if constexpr (!kUsesVnni) {
    Ints products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0" : "+v"(sums), "=&v"(products) : "v"(data), "v"(weights));
  } else if constexpr (kIsa == Isa::avx512) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(data), "v"(weights));
  } else {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(data), "x"(weights));
  }
#elif defined(__x86_64__)
  sums += reinterpret_cast<Ints>(
      _mm_madd_epi16(reinterpret_cast<__m128i>(data), reinterpret_cast<__m128i>(weights)));
#else
  sums += (data & UINT16_MAX) * (weights << 16 >> 16) + (data >> 16) * (weights >> 16);
#endif
}

/// Whether processors with this instruction set may have VNNI.
inline constexpr bool kMayHaveVnni = kIsa != Isa::baseline;

}  // namespace boxkiln::cpu::BOXKILN_ISA
