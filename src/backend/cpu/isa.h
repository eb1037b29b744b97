#pragma once

#include <string_view>

namespace boxkiln::cpu {

enum class Isa { baseline, avx2, avx512 };

/// The floats in one vector.
constexpr int lanes_of(Isa isa) {
  return 4 << static_cast<int>(isa);
}

std::string_view name_of(Isa isa);

/// The widest that this processor has. It follows oneDNN's choice, which ONEDNN_MAX_CPU_ISA can lower.
Isa best_isa();
/// Whether that one sums products of bytes in 32 bits, with no 16-bit sum between that may saturate.
bool has_vnni();
/// Whether oneDNN multiplies bytes on Intel's matrix tiles.
bool has_amx();

/// Runs one of the jobs in kernels/jobs.h with the best instruction set.
template <class Job>
void execute(const Job& job) {
#ifdef __x86_64__
  static const Isa isa = best_isa();
  if (isa == Isa::avx512) return job.template run<Isa::avx512>();
  if (isa == Isa::avx2) return job.template run<Isa::avx2>();
#endif
  job.template run<Isa::baseline>();
}

}  // namespace boxkiln::cpu
