// The device's copy of graph/ops/arithmetic.cpp: one member for each Function, under its name.
#pragma once

#include "common.cuh"

// Floats truncate towards zero and saturate; integers wrap around.
template <class To, class From>
DEVICE To convert(From x) {
  if constexpr (kSame<To, bool>) {
    return x != 0;
  } else if constexpr (kSame<From, float> && !kSame<To, float>) {
    if (x != x) return 0;
    if (kSame<To, int8>) return fminf(fmaxf(x, -128), 127);
    if (kSame<To, uint8>) return fminf(fmaxf(x, 0), 255);
  }
  return static_cast<To>(x);
}

// A total order, in which NaN loses.
template <bool Largest, class T>
DEVICE bool outranks(T a, T b) {
  return (Largest ? a > b : a < b) || (a == a && b != b);
}

struct Functions {
  float alpha;
  float beta;

#define UNARY(name, result)     \
  template <class T>            \
  DEVICE auto name(T x) const { \
    return result;              \
  }
#define BINARY(name, result)         \
  template <class T>                 \
  DEVICE auto name(T x, T y) const { \
    return result;                   \
  }

  // NaN spreads, so that an overflow is seen. No operand is both read and written ("+f"): where the branches
  // of a concatenation each end in such a statement, NVRTC 13.0 loses the value that goes in.
  DEVICE float min(float x, float y) const {
    float result;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y));
    return result;
  }
  DEVICE float max(float x, float y) const {
    float result;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(result) : "f"(x), "f"(y));
    return result;
  }
  BINARY(min, x < y ? x : y)
  BINARY(max, x > y ? x : y)

  DEVICE float div(float x, float y) const {
    return x / y;
  }
  DEVICE float fmod(float x, float y) const {
    return fmodf(x, y);
  }
  BINARY(div, y == 0 ? T{0} : static_cast<T>(x / y))
  BINARY(fmod, y == 0 ? T{0} : static_cast<T>(x % y))
  template <class T>
  DEVICE T mod(T x, T y) const {
    const T remainder = fmod(x, y);
    return remainder != 0 && (remainder < 0) != (y < 0) ? remainder + y : remainder;
  }

  template <class Base, class Exponent>
  DEVICE auto pow(Base x, Exponent y) const {
    if constexpr (kSame<Base, float> || kSame<Exponent, float>) {
      if constexpr (!kSame<Base, float>)
        return static_cast<float>(::pow(static_cast<double>(x), static_cast<double>(y)));
      return y == 2 ? static_cast<float>(x) * x : powf(x, y);
    } else {
      uint64 result = y < 0 && x != 1 && x != -1 ? 0 : 1;
      uint64 square = x;
      for (uint64 bits = y; bits != 0; bits >>= 1, square *= square) result *= bits & 1 ? square : 1;
      return static_cast<int64>(result);
    }
  }

  DEVICE float floor(float x) const {
    return floorf(x);
  }
  DEVICE float ceil(float x) const {
    return ceilf(x);
  }
  DEVICE float round(float x) const {
    return alpha < beta ? fminf(fmaxf(rintf(x), alpha), beta) : rintf(x);
  }
  DEVICE float abs(float x) const {
    return fabsf(x);
  }
  UNARY(floor, x)
  UNARY(ceil, x)
  UNARY(round, x)
  UNARY(abs, static_cast<T>(x < 0 ? -x : x))
  UNARY(identity, x)
  UNARY(cast, x)
  UNARY(neg, -x)
  UNARY(sign, x > 0 ? 1 : x < 0 ? -1 : x)
  UNARY(reciprocal, 1 / x)
  UNARY(sqrt, sqrtf(x))
  UNARY(exp, expf(x))
  UNARY(log, logf(x))
  UNARY(sin, sinf(x))
  UNARY(cos, cosf(x))
  UNARY(asin, asinf(x))
  UNARY(acos, acosf(x))
  UNARY(atan, atanf(x))
  UNARY(sinh, sinhf(x))
  UNARY(cosh, coshf(x))
  UNARY(asinh, asinhf(x))
  UNARY(acosh, acoshf(x))
  UNARY(atanh, atanhf(x))
  UNARY(tanh, tanhf(x))
  UNARY(erf, erff(x))
  UNARY(sigmoid, 1 / (1 + expf(-x)))
  UNARY(relu, max(x, T{0}))
  UNARY(leaky_relu, x < 0 ? alpha * x : x)
  UNARY(elu, x < 0 ? alpha * expm1f(x) : x)
  UNARY(softplus, max(x, 0.0F) + log1pf(expf(-fabsf(x))))
  UNARY(clip, min(max(x, convert<T>(alpha)), convert<T>(beta)))
  UNARY(hard_sigmoid, min(max(alpha* x + beta, 0.0F), 1.0F))
  UNARY(hard_swish, hard_sigmoid(x) * x)
  // It follows nearly every layer of some networks, and these intrinsics are good to a few last bits.
  UNARY(silu, __fdividef(x, 1 + __expf(-x)))
  // Half the special-function work again, for results that are rounded to FP16.
  DEVICE float silu_for_half(float x) const {
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(0.5F * x));
    return fmaf(0.5F * x, tanh, 0.5F * x);
  }
  UNARY(mish, tanhf(softplus(x)) * x)
  UNARY(gelu, 0.5F * x * erfcf(x * -0.70710678F))
  UNARY(gelu_tanh, 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x))))
  UNARY(logical_not, !x)
  UNARY(is_nan, x != x)
  BINARY(add, x + y)
  BINARY(sub, x - y)
  BINARY(mul, (x * y))
  BINARY(prelu, x < 0 ? x * y : x)
  BINARY(equal, x == y)
  BINARY(less, x < y)
  BINARY(less_equal, x <= y)
  BINARY(greater, x > y)
  BINARY(greater_equal, x >= y)
  BINARY(logical_and, (x && y))
  BINARY(logical_or, x || y)
  BINARY(logical_xor, x != y)
  BINARY(bit_and, (x & y))
  BINARY(bit_or, x | y)
  BINARY(bit_xor, x ^ y)
  BINARY(shift_left, static_cast<T>(static_cast<uint64>(y) < 64 ? static_cast<uint64>(x) << y : 0))
  BINARY(shift_right, static_cast<T>(static_cast<int64>(x) >> (static_cast<uint64>(y) < 64 ? y : 63)))
#undef UNARY
#undef BINARY

  // These round two results to FP16 and bound them afterwards, which is the same and takes fewer
  // instructions.
  DEVICE unsigned relu_halves(float low, float high) const {
    unsigned pair;
    asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
  }
  DEVICE unsigned clip_halves(float low, float high) const {
    unsigned above = relu_halves(low, high);
    if (alpha != 0)
      asm("max.NaN.f16x2 %0, %1, %2;"
          : "=r"(above)
          : "r"(to_halves(low, high)), "r"(to_halves(alpha, alpha)));
    unsigned pair;
    asm("min.NaN.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(above), "r"(to_halves(beta, beta)));
    return pair;
  }

  template <class T>
  DEVICE T where(bool condition, T x, T y) const {
    return condition ? x : y;
  }
};
