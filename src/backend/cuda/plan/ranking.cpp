#include "backend/cuda/plan/ranking.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace boxkiln::cuda {

RankingLaunch ranking_launch(const Target& target, std::int64_t rows, std::int64_t length) {
  constexpr int kMostThreads = 1024;
  constexpr int kMostStaticBytes = 48 * 1024;
  auto threads =
      static_cast<int>(std::bit_ceil<unsigned>(std::clamp<std::int64_t>(length, 32, kMostThreads)));
  // Smaller blocks rank less at a time, but more of them fit on the GPU.
  while (threads > 128 && rows * threads > std::int64_t{kMostThreads} * target.multiprocessors) threads /= 2;
  const std::int64_t cache_bytes = length * 4;
  const bool cached = length > threads && cache_bytes <= target.shared_bytes - kMostStaticBytes;
  return {
      {text("ranked {} at a time", threads), "", rows, threads, cached ? static_cast<int>(cache_bytes) : 0},
      text("Ranking<{}, {}, {}>", length, threads, cached)};
}

}  // namespace boxkiln::cuda
