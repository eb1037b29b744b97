#pragma once

#include "backend/cuda/runtime/tactic.h"

namespace boxkiln::cuda {

/// Milliseconds for a whole plan with one tactic for each step. None needs more workspace than in the first
/// call.
using PlanTimer = std::function<double(const std::vector<TacticPointer>&)>;

/// Equal steps, and the tactics that came close to winning when such a step was timed alone.
struct Runoff {
  std::vector<int> steps;
  std::vector<TacticPointer> rivals;
};

/// Changes the tactics wherever a rival makes the whole plan faster. Among its neighbours a kernel finds
/// other things in the cache, and other room on the multiprocessors, than when it follows itself.
void hold_runoffs(const std::vector<Runoff>& runoffs, const PlanTimer& time,
                  std::vector<TacticPointer>& tactics);

}  // namespace boxkiln::cuda
