#include "backend/cuda/plan/ranking.h"

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace boxkiln::cuda {

RankingLaunch ranking_launch(const Target& target, std::int64_t rows, std::int64_t length,
                             std::int64_t most_taken) {
  constexpr int kMostThreads = 1024;
  constexpr int kMostStaticBytes = 48 * 1024;
  constexpr int kBatchesInPool = 16;
  auto threads =
      static_cast<int>(std::bit_ceil<unsigned>(std::clamp<std::int64_t>(length, 32, kMostThreads)));
  // Smaller blocks rank less at a time, but more of them fit on the GPU.
  while (threads > 128 && rows * threads > std::int64_t{kMostThreads} * target.multiprocessors) threads /= 2;
  const int room = std::max(0, target.shared_bytes - kMostStaticBytes);
  const bool cached = length > threads && length * 4 <= room;
  const bool pools = !cached && most_taken > std::int64_t{2} * threads;
  const int pool = pools ? std::min<int>(kBatchesInPool * threads, std::bit_floor<unsigned>(room / 8)) : 0;
  return {{text("ranked {} at a time", threads), "", rows, threads,
           cached ? static_cast<int>(length * 4) : pool * 8},
          text("Ranking<{}, {}, {}, {}>", length, threads, cached, pool)};
}

}  // namespace boxkiln::cuda
