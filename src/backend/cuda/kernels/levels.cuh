// Between floats and 8-bit levels. The conversion unit is slow, so these add or insert 2^23 instead, at which
// a float's last bit is worth one.
#pragma once

#include "common.cuh"

template <class T>
constexpr bool kIsLevel = kSame<T, int8> || kSame<T, uint8>;

// Each level less `zero`.
template <class Level, int N>
DEVICE Pack<float, N> centred(const Raw<Level, N>& raw, float zero) {
  constexpr bool kSigned = kSame<Level, int8>;
  Pack<float, N> result;
  UNROLL for (int j = 0; j < N; ++j) {
    unsigned word;
    if constexpr (N < 4) {
      word = raw.words[0];
    } else {
      word = raw.pairs[j / 4];
    }
    result[j] =
        __uint_as_float(__byte_perm(kSigned ? word ^ 0x80808080U : word, 0x4B000000, 0x7650 + j % 4)) -
        (zero + (kSigned ? 0x1p23F + 128 : 0x1p23F));
  }
  return result;
}

// Halves go to even.
template <bool HasZero>
DEVICE int nearest_level(float steps, int zero) {
  if constexpr (!HasZero) return __float2int_rn(steps);
  return __float_as_int(fmaxf(steps, -256) + 0x1.8p23F) + (zero - 0x4B400000);
}

// Saturates two levels into the low half, and moves the low half of `above` up.
template <class Level>
DEVICE unsigned pack_levels(int first, int second, unsigned above) {
  unsigned word;
  if constexpr (kSame<Level, int8>) {
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(second), "r"(first), "r"(above));
  } else {
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(word) : "r"(second), "r"(first), "r"(above));
  }
  return word;
}

template <class Level, bool HasZero, int N>
DEVICE Raw<Level, N> to_levels(const Pack<float, N>& steps, int zero) {
  const auto level = [&](int j) { return nearest_level<HasZero>(steps[j], zero); };
  Raw<Level, N> raw;
  if constexpr (N < 4) {
    raw.words[0] = pack_levels<Level>(level(0), level(N - 1), 0);
  } else {
    UNROLL for (int j = 0; j < N; j += 4) {
      raw.pairs[j / 4] =
          pack_levels<Level>(level(j), level(j + 1), pack_levels<Level>(level(j + 2), level(j + 3), 0));
    }
  }
  return raw;
}

// The largest of several packs. Comparing 16-bit halves takes one instruction, and ranks them by their high
// byte.
template <class Level, int N>
class LargestLevels {
 public:
  DEVICE void take(const Pack<Level, N>& pack) {
    Raw<Level, 4 * kWords> raw = {};
    memcpy(&raw, &pack, N);
    UNROLL for (int w = 0; w < kWords; ++w) {
      odd_[w] = __vmaxu2(odd_[w], raw.pairs[w] ^ kToUnsigned);
      even_[w] = __vmaxu2(even_[w], (raw.pairs[w] ^ kToUnsigned) & 0x00FF00FF);
    }
  }

  DEVICE Pack<Level, N> result() const {
    unsigned words[kWords];
    UNROLL for (int w = 0; w < kWords; ++w) words[w] = ((odd_[w] & 0xFF00FF00) | even_[w]) ^ kToUnsigned;
    Pack<Level, N> pack;
    memcpy(&pack, words, N);
    return pack;
  }

 private:
  static constexpr int kWords = ceil_div(N, 4);
  static constexpr unsigned kToUnsigned = kSame<Level, int8> ? 0x80808080 : 0;

  unsigned odd_[kWords] = {};
  unsigned even_[kWords] = {};
};
