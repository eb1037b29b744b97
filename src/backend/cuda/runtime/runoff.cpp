#include "backend/cuda/runtime/runoff.h"

namespace boxkiln::cuda {
namespace {

/// The steps of a slower plan are so long that their neighbours do not matter.
constexpr double kMostMilliseconds = 10;
/// Noise is about this large, so a rival has to win by it twice.
constexpr double kLeastGain = 0.0015;

}  // namespace

void hold_runoffs(const std::vector<Runoff>& runoffs, const PlanTimer& time,
                  std::vector<TacticPointer>& tactics) {
  if (runoffs.empty()) return;
  double current = time(tactics);
  if (current > kMostMilliseconds) return;
  for (const Runoff& runoff : runoffs) {
    for (const TacticPointer& rival : runoff.rivals) {
      std::vector<TacticPointer> changed = tactics;
      for (const int step : runoff.steps) changed[step] = rival;
      if (time(changed) > current * (1 - kLeastGain)) continue;
      current = time(tactics);
      const double again = time(changed);
      if (again > current * (1 - kLeastGain)) continue;
      current = again;
      tactics = changed;
    }
  }
}

}  // namespace boxkiln::cuda
