#pragma once

#include "backend/cuda/runtime/tactic.h"

namespace boxkiln::cuda {

/// Makes one of our kernels, or else a library's tactic.
struct TacticJob {
  const Step* step = nullptr;
  const Kernel* kernel = nullptr;
  TacticMaker make;
};

/// What each job made, or null. Compiling takes most of a build, so this uses every core.
std::vector<TacticPointer> run_jobs(const Device& device, const std::vector<TacticJob>& jobs,
                                    const CompileOptions& options);

}  // namespace boxkiln::cuda
