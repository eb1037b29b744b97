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

}  // namespace boxkiln::cpu
