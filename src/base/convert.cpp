#include "base/convert.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <bit>
#include <cmath>
#include <limits>

namespace boxkiln {
namespace {

template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    if (std::isnan(value)) return 0;
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
    if (value <= static_cast<From>(std::numeric_limits<To>::min())) return std::numeric_limits<To>::min();
  }
  return static_cast<To>(value);
}

#ifdef __x86_64__
/// Converts the whole vectors, and returns how many values that was.
__attribute__((target("avx,f16c"))) std::size_t to_halves_by_f16c(std::span<const float> from,
                                                                  std::uint16_t* to) {
  std::size_t done = 0;
  for (; done + 8 <= from.size(); done += 8) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + done),
                     _mm256_cvtps_ph(_mm256_loadu_ps(&from[done]), _MM_FROUND_TO_NEAREST_INT));
  }
  return done;
}
#endif

void to_halves(std::span<const float> from, std::uint16_t* to) {
  std::size_t done = 0;
#ifdef __x86_64__
  // Every processor with AVX2 has F16C, which not every compiler can ask about.
  if (__builtin_cpu_supports("avx2")) done = to_halves_by_f16c(from, to);
#endif
  std::ranges::transform(from.subspan(done), to + done, to_half);
}

}  // namespace

std::uint16_t to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (magnitude >= 65520.0F) return sign | 0x7c00;
  if (magnitude < 0x1p-14F) return sign | static_cast<std::uint32_t>(std::nearbyint(magnitude * 0x1p24F));
  const std::uint32_t rebiased = (bits & 0x7fffffff) - (112U << 23);
  return sign | ((rebiased + 0xfff + ((rebiased >> 13) & 1)) >> 13);
}

float from_half(std::uint16_t bits) {
  const std::uint32_t exponent = (bits >> 10) & 0x1f;
  const std::uint32_t fraction = bits & 0x3ff;
  const float magnitude =
      exponent == 0 ? static_cast<float>(fraction) * 0x1p-24F
                    : std::bit_cast<float>((exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13);
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

Tensor convert(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor;
  if (tensor.type() == DataType::float16) {
    Tensor wide(DataType::float32, tensor.shape());
    const auto* halves = reinterpret_cast<const std::uint16_t*>(tensor.bytes().data());
    std::transform(halves, halves + tensor.size(), wide.values<float>().begin(), from_half);
    return convert(wide, type);
  }
  Tensor result(type, tensor.shape());
  if (type == DataType::float16) {
    const Tensor wide = convert(tensor, DataType::float32);
    to_halves(wide.values<float>(), reinterpret_cast<std::uint16_t*>(result.bytes().data()));
    return result;
  }
  dispatch(tensor.type(), [&]<class From>(From) {
    dispatch(type, [&]<class To>(To) {
      std::ranges::transform(tensor.values<From>(), result.values<To>().begin(), convert_element<To, From>);
    });
  });
  return result;
}

std::vector<std::int64_t> to_integers(const Tensor& tensor) {
  const Tensor converted = convert(tensor, DataType::int64);
  const auto values = converted.values<std::int64_t>();
  return {values.begin(), values.end()};
}

std::vector<float> to_floats(const Tensor& tensor) {
  const Tensor converted = convert(tensor, DataType::float32);
  const auto values = converted.values<float>();
  return {values.begin(), values.end()};
}

}  // namespace boxkiln
