#include "backend/cpu/kernels/peak.h"

#include "backend/cpu/kernels/simd.h"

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

}  // namespace
}  // namespace BOXKILN_ISA

BOXKILN_KERNEL(PeakJob)

}  // namespace boxkiln::cpu
