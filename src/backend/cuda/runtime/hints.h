#pragma once

#include "backend/cuda/plan/schedule.h"
#include "backend/cuda/runtime/tactic.h"

namespace boxkiln::cuda {

/// For each step of a plan whose constants lie at that address.
std::vector<CacheHints> make_hints(const Plan& plan, const Schedule& schedule,
                                   const std::vector<TacticPointer>& tactics, CUdeviceptr constants);

}  // namespace boxkiln::cuda
