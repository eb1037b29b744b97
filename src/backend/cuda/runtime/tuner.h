#pragma once

#include "backend/cuda/runtime/runoff.h"

namespace boxkiln::cuda {

/// Applies the plan's fusions that pay, and gives one tactic for each step that is left: the stored choice,
/// else the fastest if tuning is on, else the likeliest. Equal steps share one. The choices and their machine
/// code go into the store.
std::vector<TacticPointer> choose_tactics(const Device& device, Plan& plan, const CompileOptions& options,
                                          PlanStore& store, const PlanTimer& time_plan);

}  // namespace boxkiln::cuda
