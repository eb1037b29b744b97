#include "backend/cuda/runtime/shrinker.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <cstring>
#include <span>

namespace boxkiln::cuda {
namespace {

constexpr int kGroup = 8;
/// Below this ratio of pixels, copying is quicker.
constexpr int kLeastShrinking = 3;

struct RowPair {
  const std::uint8_t* first;
  const std::uint8_t* second;
  LinearTap tap;
  /// From these rows to those that will be read next.
  std::int64_t ahead;
};

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics)
bool has_vectors() {
  return __builtin_cpu_supports("avx2");
}

[[gnu::target("avx2")]] inline __m256i repeated(const std::uint8_t* bytes) {
  std::int64_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return _mm256_set1_epi64x(word);
}

/// Four pixels of one row after the first pass and times the row's weight, as four 16-bit lanes each.
[[gnu::target("avx2")]] inline __m256i weighted(const std::uint8_t* row, int weight,
                                                const std::int32_t* offsets, const std::int32_t* weights) {
  const __m256i pairs =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
  __m256i sums[2];  // NOLINT(modernize-avoid-c-arrays): std::array drops the type's alignment.
#pragma GCC unroll 2
  for (int half = 0; half < 2; ++half) {
    const __m256i bytes =
        _mm256_blend_epi32(repeated(row + offsets[half]), repeated(row + offsets[half + 2]), 0xF0);
    const __m256i factors = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(weights) + half);
    sums[half] = _mm256_srli_epi32(_mm256_madd_epi16(_mm256_shuffle_epi8(bytes, pairs), factors), 4);
  }
  return _mm256_mulhi_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                            _mm256_set1_epi16(static_cast<short>(weight)));
}

template <bool kBlendsRows>
[[gnu::target("avx2")]] void write_groups(RowPair rows, std::span<const std::int32_t> offsets,
                                          const std::int32_t* weights, std::uint8_t* to) {
  const __m256i dense =
      _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
  for (std::size_t x = 0; x < offsets.size(); x += kGroup) {
    __m256i pixels[2];  // NOLINT(modernize-avoid-c-arrays)
#pragma GCC unroll 2
    for (int half = 0; half < 2; ++half) {
      const std::size_t at = x + 4 * half;
      __builtin_prefetch(rows.first + rows.ahead + offsets[at], 0, 2);
      if (kBlendsRows) __builtin_prefetch(rows.second + rows.ahead + offsets[at], 0, 2);
      __m256i sum = weighted(rows.first, rows.tap.first_weight, &offsets[at], weights + 4 * at);
      if (kBlendsRows)
        sum = _mm256_add_epi16(sum,
                               weighted(rows.second, rows.tap.second_weight, &offsets[at], weights + 4 * at));
      pixels[half] = _mm256_srli_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16(2)), 2);
    }
    const __m256i in_order = _mm256_permute4x64_epi64(_mm256_packus_epi16(pixels[0], pixels[1]), 0xD8);
    const __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(in_order, dense),
                                                      _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to + 3 * x), _mm256_castsi256_si128(bytes));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(to + 3 * x + 16), _mm256_extracti128_si256(bytes, 1));
  }
}
// NOLINTEND(portability-simd-intrinsics)
#else
bool has_vectors() {
  return false;
}

template <bool kBlendsRows>
void write_groups(RowPair, std::span<const std::int32_t>, const std::int32_t*, std::uint8_t*) {}
#endif

}  // namespace

bool Shrinker::pays_for(const Frame& frame) {
  return has_vectors() && frame.taps == 0 &&
         frame.width * frame.height >= kLeastShrinking * frame.content_width * frame.content_height;
}

Shrinker::Shrinker(const Frame& frame) : width_(frame.width) {
  for (int x = 0; x < frame.content_width; ++x) {
    columns_.push_back(linear_tap(x, frame.width, frame.content_width, ResizeAxis::columns));
    if (has_vectors() && columns_[x].first + 3 <= width_) offsets_.push_back(3 * columns_[x].first);
  }
  offsets_.resize(offsets_.size() / kGroup * kGroup);
  for (std::size_t x = 0; x < offsets_.size(); x += 4) {
    // In the order in which `weighted` holds the pixels.
    for (const std::size_t at : {x, x + 2, x + 1, x + 3})
      weights_.insert(weights_.end(), 4, columns_[at].first_weight | columns_[at].second_weight << 16);
  }
}

bool Shrinker::fits(const Frame& frame) const {
  return frame.width == width_ && frame.content_width == std::ssize(columns_);
}

void Shrinker::write_row(const Frame& frame, int y, std::uint8_t* to) const {
  const auto* pixels = reinterpret_cast<const std::uint8_t*>(frame.address);
  const LinearTap tap = linear_tap(y, frame.height, frame.content_height, ResizeAxis::rows);
  const LinearTap next = linear_tap(y + 1, frame.height, frame.content_height, ResizeAxis::rows);
  const RowPair rows{pixels + tap.first * frame.stride, pixels + tap.second * frame.stride, tap,
                     (next.first - tap.first) * frame.stride};
  if (!offsets_.empty())
    (tap.second_weight == 0 ? write_groups<false> : write_groups<true>)(rows, offsets_, weights_.data(), to);
  for (std::size_t x = offsets_.size(); x < columns_.size(); ++x) {
    const LinearTap& column = columns_[x];
    for (int channel = 0; channel < 3; ++channel) {
      const auto along = [&](const std::uint8_t* row) {
        return blend_columns(row[3 * column.first + channel], row[3 * column.second + channel], column);
      };
      to[3 * x + channel] = blend_rows(along(rows.first), along(rows.second), tap);
    }
  }
}

}  // namespace boxkiln::cuda
