#include "backend/cpu/kernels/peak.h"

#include "backend/cpu/kernels/bytes.h"

namespace boxkiln::cpu {
namespace BOXKILN_ISA {
namespace {

void run(const PeakJob& job) {
  const Vec half = pinned(splat(0.5F));
  Vec sums[PeakJob::kVectors];
  BOXKILN_UNROLL
  for (int index = 0; index < PeakJob::kVectors; ++index) sums[index] = splat(job.result + index);
  for (Index round = 0; round < job.rounds; ++round) {
    BOXKILN_UNROLL
    for (Vec& sum : sums) sum = sum * half + half;
  }
  Vec total{};
  BOXKILN_UNROLL
  for (const Vec sum : sums) total += sum;
  job.result = sum_of_lanes(total)[0];
}

template <bool kUsesVnni>
void multiply_levels(const PeakLevelsJob& job) {
  Ints sums[PeakJob::kVectors];
  BOXKILN_UNROLL
  for (int index = 0; index < PeakJob::kVectors; ++index) sums[index] = lane_numbers() + job.result + index;
  const Ints weights = lane_numbers();
  Ints data = weights;
  for (Index round = 0; round < job.rounds; ++round) {
    BOXKILN_UNROLL
    for (Ints& sum : sums) {
#ifdef __x86_64__
      asm volatile("" : "+v"(data));  // Or the products would be worked out once.
#endif
      add_products<kUsesVnni>(sum, data, weights);
    }
  }
  BOXKILN_UNROLL
  for (const Ints sum : sums) job.result ^= sum[0];
}

void multiply_tiles([[maybe_unused]] Index rounds) {
#ifdef __AVX512F__
  struct alignas(64) {
    std::uint8_t palette = 1;
    std::uint8_t reserved[15] = {};
    std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  } tiles;
  asm volatile("ldtilecfg %0" : : "m"(tiles));
  for (Index round = 0; round < rounds; ++round) {
    asm volatile(
        "tdpbusd %%tmm6, %%tmm4, %%tmm0\n\ttdpbusd %%tmm7, %%tmm4, %%tmm1\n\t"
        "tdpbusd %%tmm6, %%tmm5, %%tmm2\n\ttdpbusd %%tmm7, %%tmm5, %%tmm3" ::);
  }
  asm volatile("tilerelease");
#endif
}

void run(const PeakLevelsJob& job) {
  if (job.uses_amx) return multiply_tiles(job.rounds);
  if (job.uses_vnni) return multiply_levels<kMayHaveVnni>(job);
  multiply_levels<false>(job);
}

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(PeakJob)
BOXKILN_KERNEL(PeakLevelsJob)

}  // namespace boxkiln::cpu
