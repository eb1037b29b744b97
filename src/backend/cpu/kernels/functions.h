#pragma once

#include <numbers>

#include "backend/cpu/kernels/simd.h"

namespace boxkiln::cpu::BOXKILN_ISA {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;
/// Adding it rounds to an integer n, and leaves the exponent field of 2^n in the low bits.
inline constexpr float kRounder = 0x1.8p23F + 127;

BOXKILN_INLINE Vec clip(Vec x, float low, float high) {
  return min(splat(high), max(splat(low), x));
}

/// 2^f for |f| <= 0.5: a least-squares fit with a relative error of 1e-7.
BOXKILN_INLINE Vec exp2_fraction(Vec f) {
  return 1.0F + f * (0.693146856F +
                     f * (0.24022238F + f * (0.0555089295F + f * (0.00967169794F + f * 0.00132186725F))));
}

/// 2^n from n + kRounder: 0 for n = -127, and infinite for n = 128.
BOXKILN_INLINE Vec power_of_two(Vec rounded) {
  return reinterpret_cast<Vec>(reinterpret_cast<Ints>(rounded) << 23);
}

/// e^x where the extremes do not matter: results near the ends of the range become 0 or infinite.
BOXKILN_INLINE Vec quick_exp(Vec x) {
  const Vec exponent = clip(x * kLog2E, -127, 128);
  const Vec rounded = exponent + kRounder;
  return exp2_fraction(exponent - (rounded - kRounder)) * power_of_two(rounded);
}

BOXKILN_INLINE Vec exp(Vec x) {
  x = clip(x, -105, 89);
  const Vec n = (x * kLog2E + kRounder) - kRounder;
  // ln 2 is split so that its first part multiplies exactly, and 2^n so that both halves are normal.
  const Vec rest = x - n * 0.693359375F + n * 2.12194440e-4F;
  const Vec half = n * 0.5F + kRounder;
  return exp2_fraction(rest * kLog2E) * power_of_two(half) * power_of_two(n - (half - kRounder) + kRounder);
}

/// x * sigmoid(gate).
BOXKILN_INLINE Vec gated(Vec x, Vec gate) {
  return x / (1.0F + quick_exp(-gate));
}

BOXKILN_INLINE Vec abs(Vec x) {
  return reinterpret_cast<Vec>(reinterpret_cast<Ints>(x) & INT32_MAX);
}

/// Halves go to even.
BOXKILN_INLINE Vec round(Vec x) {
  constexpr float kLeastWhole = 0x1p23F;  // No float from here on has a fraction.
  const Vec size = abs(x);
  const Vec whole = size < kLeastWhole ? (size + kLeastWhole) - kLeastWhole : size;
  return reinterpret_cast<Vec>(reinterpret_cast<Ints>(whole) | (reinterpret_cast<Ints>(x) & INT32_MIN));
}

BOXKILN_INLINE Vec tanh(Vec x) {
  const Vec square = x * x;
  const Vec series = x + x * square * (-1.0F / 3 + square * (2.0F / 15 - square * (17.0F / 315)));
  return square < 0.03F ? series : gated(splat(2), 2.0F * x) - 1.0F;
}

/// Abramowitz and Stegun's formula 7.1.26, within 1.5e-7.
BOXKILN_INLINE Vec erf(Vec x) {
  const Vec t = 1.0F / (1.0F + 0.3275911F * abs(x));
  const Vec series =
      t * (0.254829592F + t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const Vec size = 1.0F - series * quick_exp(-x * x);
  return x < 0.0F ? -size : size;
}

BOXKILN_INLINE Vec mish(Vec x) {
  const Vec power = quick_exp(min(splat(20), x));
  const Vec product = power * (power + 2.0F);
  return x * (product / (product + 2.0F));
}

/// Calls `action` with the function if it takes only a few instructions, and says whether it did.
template <class Action>
BOXKILN_INLINE bool with_cheap_function(const Activation& activation, Action action) {
  const float alpha = activation.alpha;
  const float beta = activation.beta;
  switch (activation.function) {
    case Function::relu:
      action([](Vec x) { return max(Vec{}, x); });
      return true;
    case Function::clip:
      action([=](Vec x) { return clip(x, alpha, beta); });
      return true;
    case Function::leaky_relu:
      action([=](Vec x) { return reinterpret_cast<Ints>(x) < 0 ? x * alpha : x; });
      return true;
    case Function::hard_swish:
      action([=](Vec x) { return x * clip(x * alpha + beta, 0, 1); });
      return true;
    default:
      return false;
  }
}

}  // namespace boxkiln::cpu::BOXKILN_ISA
