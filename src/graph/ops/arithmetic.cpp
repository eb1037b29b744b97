#include "graph/ops/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/fail.h"

namespace boxkiln {
namespace {

float sigmoid(float x) {
  return 1 / (1 + std::exp(-x));
}

float softplus(float x) {
  return std::max(x, 0.0F) + std::log1p(std::exp(-std::abs(x)));
}

float gelu_tanh(float x) {
  const float root = std::sqrt(2 / std::numbers::pi_v<float>);
  return 0.5F * x * (1 + std::tanh(root * (x + 0.044715F * x * x * x)));
}

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  std::uint64_t square = base;
  for (std::uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return static_cast<std::int64_t>(result);
}

std::int64_t saturate(float value) {
  return value >= 0x1p63F ? INT64_MAX : value > -0x1p63F ? static_cast<std::int64_t>(value) : INT64_MIN;
}

template <class T>
T with_sign_of_divisor(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

/// The functions that mean the same for floats and integers.
template <class T>
T compare(Function function, T a, T b) {
  switch (function) {
    case Function::min:
      return std::isnan(b) ? b : std::min(a, b);
    case Function::max:
      return std::isnan(b) ? b : std::max(a, b);
    case Function::equal:
      return a == b;
    case Function::less:
      return a < b;
    case Function::less_equal:
      return a <= b;
    case Function::greater:
      return a > b;
    case Function::greater_equal:
      return a >= b;
    case Function::logical_and:
      return a != 0 && b != 0;
    case Function::logical_or:
      return a != 0 || b != 0;
    case Function::logical_xor:
      return (a != 0) != (b != 0);
    default:
      fail_unsupported("{} does not work on {} elements", name_of(function), name_of(data_type_of<T>()));
  }
}

}  // namespace

float Activation::operator()(float x) const {
  switch (function) {
    case Function::identity:
    case Function::cast:
      return x;
    case Function::neg:
      return -x;
    case Function::abs:
      return std::abs(x);
    case Function::sign:
      return x > 0 ? 1 : x < 0 ? -1 : x;
    case Function::floor:
      return std::floor(x);
    case Function::ceil:
      return std::ceil(x);
    case Function::round:
      // A layer that rounds to levels gives their range.
      return std::nearbyint(alpha < beta ? std::min(std::max(alpha, x), beta) : x);
    case Function::reciprocal:
      return 1 / x;
    case Function::sqrt:
      return std::sqrt(x);
    case Function::exp:
      return std::exp(x);
    case Function::log:
      return std::log(x);
    case Function::sin:
      return std::sin(x);
    case Function::cos:
      return std::cos(x);
    case Function::tanh:
      return std::tanh(x);
    case Function::erf:
      return std::erf(x);
    case Function::sigmoid:
      return sigmoid(x);
    case Function::relu:
      return std::max(x, 0.0F);
    case Function::leaky_relu:
      return x < 0 ? alpha * x : x;
    case Function::elu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Function::softplus:
      return softplus(x);
    case Function::clip:
      return std::min(std::max(x, alpha), beta);
    case Function::hard_sigmoid:
      return std::clamp(alpha * x + beta, 0.0F, 1.0F);
    case Function::hard_swish:
      return x * std::clamp(alpha * x + beta, 0.0F, 1.0F);
    case Function::silu:
      return x * sigmoid(x);
    case Function::mish:
      return x * std::tanh(softplus(x));
    case Function::gelu:
      return 0.5F * x * std::erfc(-x / std::numbers::sqrt2_v<float>);
    case Function::gelu_tanh:
      return gelu_tanh(x);
    case Function::logical_not:
      return x == 0 ? 1 : 0;
    case Function::is_nan:
      return std::isnan(x) ? 1 : 0;
    case Function::asin:
      return std::asin(x);
    case Function::acos:
      return std::acos(x);
    case Function::atan:
      return std::atan(x);
    case Function::sinh:
      return std::sinh(x);
    case Function::cosh:
      return std::cosh(x);
    case Function::asinh:
      return std::asinh(x);
    case Function::acosh:
      return std::acosh(x);
    case Function::atanh:
      return std::atanh(x);
    default:
      fail_input("{} is not a function of one value", name_of(function));
  }
}

float compute(const Activation& function, float a, float b) {
  if (function.function < Function::add || function.function > Function::where) return function(a);
  switch (function.function) {
    case Function::add:
      return a + b;
    case Function::sub:
      return a - b;
    case Function::mul:
      return a * b;
    case Function::div:
      return a / b;
    case Function::pow:
      return std::pow(a, b);
    case Function::mod:
      return with_sign_of_divisor(std::fmod(a, b), b);
    case Function::fmod:
      return std::fmod(a, b);
    case Function::prelu:
      return a < 0 ? a * b : a;
    default:
      return compare(function.function, a, b);
  }
}

std::int64_t compute(const Activation& function, std::int64_t a, std::int64_t b) {
  const auto bits = static_cast<std::uint64_t>(a);
  // Dividing the lowest number by -1 would trap, like dividing by 0.
  const auto remainder = [&] { return b == 0 || b == -1 ? 0 : a % b; };
  switch (function.function) {
    case Function::floor:
    case Function::ceil:
    case Function::round:
      return a;
    case Function::neg:
      return -bits;
    case Function::abs:
      return a < 0 ? -bits : bits;
    case Function::sign:
      return a > 0 ? 1 : a < 0 ? -1 : 0;
    case Function::relu:
      return std::max<std::int64_t>(a, 0);
    case Function::clip:
      return std::min(std::max(a, saturate(function.alpha)), saturate(function.beta));
    case Function::logical_not:
      return a == 0 ? 1 : 0;
    case Function::add:
      return bits + b;
    case Function::sub:
      return bits - b;
    case Function::mul:
      return bits * b;
    case Function::div:
      return b == 0 || b == -1 ? bits * b : a / b;
    case Function::pow:
      return power(a, b);
    case Function::mod:
      return with_sign_of_divisor(remainder(), b);
    case Function::fmod:
      return remainder();
    case Function::prelu:
      return a < 0 ? bits * b : bits;
    case Function::bit_and:
      return a & b;
    case Function::bit_or:
      return a | b;
    case Function::bit_xor:
      return a ^ b;
    case Function::shift_left:
      return b >= 0 && b < 64 ? bits << b : 0;
    case Function::shift_right:
      return a >> (b >= 0 && b < 64 ? b : 63);
    default:
      return compare(function.function, a, b);
  }
}

}  // namespace boxkiln
