#pragma once

#include "backend/cpu/kernels/jobs.h"

namespace boxkiln::cpu {

/// Multiply-adds on registers alone, to find out how many a core can do.
struct PeakJob {
  /// Independent sums, enough to hide the latency of each.
  static constexpr int kVectors = 12;

  Index rounds;
  float& result;  ///< Keeps the work from being optimised away.

  template <Isa>
  void run() const;
};

/// The same on levels: PeakJob's vectors, each lane summing a word of terms as in ConvolveLevelsJob.
struct PeakLevelsJob {
  /// In a round on AMX's tiles instead: four sums of 16 by 16, each over 64 terms.
  static constexpr Index kTileMultiplyAdds = 4 * 16 * 16 * 64;

  Index rounds;
  bool uses_vnni;
  bool uses_amx;
  int& result;

  template <Isa>
  void run() const;
};

}  // namespace boxkiln::cpu
