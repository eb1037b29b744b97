#pragma once

#include <cstdio>

#include "backend/cuda/runtime/tactic.h"

namespace boxkiln::cuda {

/// Holds the file that $BOXKILN_TIMING_LOCK names, if any, so that builds which share a GPU time it in turn.
class TimingLock {
 public:
  TimingLock();

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
};

/// Tactics this close to the best are timed again, in case the clock was still rising.
inline constexpr double kCloseEnough = 1.25;

struct Timing {
  double milliseconds = 0;
  TacticPointer tactic;
};

/// Runs a step's tactics on noise, checks each against the first, and times them.
class Trials {
 public:
  explicit Trials(const Device& device);

  /// The times of those that pass, in order. A library's tactic that fails or disagrees is passed over, and
  /// so is a fusion, which noise may overflow in other ways than its parts. Any other of ours that does is an
  /// error.
  std::vector<Timing> time(const Plan& plan, const Step& step, const std::vector<TacticPointer>& tactics,
                           bool is_fusion) const;

 private:
  /// What tuning.cuh's kernels take.
  void launch(const Tactic& kernel, const Buffer& buffer, const Memory& first,
              const Memory& second = {}) const;
  /// The largest difference, as a share of the largest expected magnitude.
  float disagreement(const Buffer& buffer, const Memory& expected, const Memory& actual) const;

  const Device& device_;
  TimingLock lock_;
  Stream stream_;
  TacticPointer fill_;
  TacticPointer compare_;
  Memory extremes_;
  Memory extremes_on_host_;
};

/// Prints a line to standard error if $BOXKILN_TRACE_TUNING is set.
void trace_tuning(const std::string& step, const std::string& tactic, const std::string& outcome);

/// The source of those kernels; `function` is "fill_with_noise" or "compare".
Kernel trial_kernel(const std::string& function);

}  // namespace boxkiln::cuda
