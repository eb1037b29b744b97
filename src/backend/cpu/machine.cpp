#include "backend/cpu/machine.h"

#include <atomic>
#include <cstdlib>
#include <cstring>

#include "backend/cpu/kernels/peak.h"
#include "backend/cpu/openmp.h"
#include "backend/cpu/team.h"
#include "base/cores.h"
#include "base/fail.h"

namespace boxkiln::cpu {
namespace {

std::atomic<std::size_t> bytes_in_use;

/// The least of a few timings of `action(thread)` on every thread at once.
template <class Action>
double least_seconds(int threads, const Action& action) {
  constexpr int kTries = 5;
  double least = INFINITY;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double start = now_in_milliseconds();
#pragma omp parallel for num_threads(threads)
    for (int thread = 0; thread < threads; ++thread) action(thread);
    least = std::min(least, (now_in_milliseconds() - start) / 1000);
  }
  return least;
}

double measure_int8_rate(int threads) {
  const Index rounds = has_amx() ? 100'000 : 1'000'000;
  const double seconds = least_seconds(threads, [&](int thread) {
    execute(PeakLevelsJob{rounds, has_vnni(), has_amx(), thread});
  });
  const Index in_round = has_amx() ? PeakLevelsJob::kTileMultiplyAdds
                                   : PeakJob::kVectors * lanes_of(best_isa()) * (has_vnni() ? 4 : 2);
  return static_cast<double>(rounds) * in_round * threads / seconds;
}

}  // namespace

/// Threads wait for each other by spinning, so more of them than the process has cores only do harm.
int thread_count(int wanted) {
  const int cores = omp_get_num_procs();
  return wanted > 0 ? std::min(wanted, cores) : within_cpu_quota(cores);
}

PeakRates measure_peak_rates(int threads) {
  constexpr Index kRounds = 1'000'000;
  const double computing = least_seconds(threads, [](int thread) {
    auto result = static_cast<float>(thread);
    execute(PeakJob{kRounds, result});
  });
  const double rate =
      static_cast<double>(kRounds) * PeakJob::kVectors * lanes_of(best_isa()) * threads / computing;

  // Most tensors never leave the caches, so main memory's rate would be no floor. This much fits a core's L2.
  constexpr std::size_t kBlock = 64 << 10;
  constexpr int kCopies = 1000;
  const std::shared_ptr<std::byte> memory = allocate(2 * kBlock * threads);
  const double copying = least_seconds(threads, [&](int thread) {
    std::byte* pair = memory.get() + 2 * kBlock * thread;
    for (int copy = 0; copy < kCopies; ++copy)
      std::memcpy(pair + copy % 2 * kBlock, pair + (1 - copy % 2) * kBlock, kBlock);
  });
  return {2.0 * kBlock * kCopies * threads / copying, rate, rate, rate, measure_int8_rate(threads)};
}

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  void* memory = std::calloc(bytes + kAlignment, 1);
  if (memory == nullptr) fail_system("out of memory for a buffer of {} bytes", bytes);
  bytes_in_use += bytes;
  const std::shared_ptr<void> owner(memory, [bytes](void* released) {
    std::free(released);
    bytes_in_use -= bytes;
  });
  std::size_t room = bytes + kAlignment;
  return {owner, static_cast<std::byte*>(std::align(kAlignment, bytes, memory, room))};
}

std::size_t allocated_bytes() {
  return bytes_in_use;
}

}  // namespace boxkiln::cpu
