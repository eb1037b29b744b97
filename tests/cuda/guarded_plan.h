#pragma once

#include "backend/cuda/runtime/tactic.h"

namespace boxkiln::testing {

/// Runs a plan with every buffer on its own between two guards. The device must be current.
class GuardedPlan {
 public:
  GuardedPlan(const cuda::Device& device, const cuda::Plan& plan, const std::vector<Tensor>& inputs);

  /// The first output, with `tactic` for one step and the first kernel for the others. Whatever the steps
  /// should write starts as NaN. Fails the test if a guard changes.
  std::vector<float> run(std::size_t step, const cuda::Tactic& tactic) const;

 private:
  CUdeviceptr start_of(int buffer) const;

  const cuda::Device& device_;
  const cuda::Plan& plan_;
  cuda::Stream stream_;
  std::vector<cuda::Memory> memory_;
  std::vector<cuda::TacticPointer> tactics_;
};

}  // namespace boxkiln::testing
