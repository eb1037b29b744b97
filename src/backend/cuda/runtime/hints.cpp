#include "backend/cuda/runtime/hints.h"

#include <algorithm>

namespace boxkiln::cuda {
namespace {

/// More would push the step's own data out of the cache.
constexpr std::size_t kMostPrefetchedBytes = std::size_t{8} << 20;

/// Where a step's constants lie. They are laid out in the order of the steps, so they are neighbours.
std::pair<std::size_t, std::size_t> span_of_constants(const Plan& plan, const Schedule& schedule,
                                                      const Step& step) {
  std::size_t start = SIZE_MAX;
  std::size_t bytes = 0;
  for (const Argument& argument : step.arguments) {
    const Buffer& buffer = plan.buffers[argument.buffer];
    if (buffer.space != Space::constant) continue;
    start = std::min(start, schedule.offsets[argument.buffer]);
    bytes += buffer.bytes;
  }
  if (bytes == 0) return {};
  return {start,
          std::min({bytes, kMostPrefetchedBytes, schedule.bytes_of(Space::constant) - start}) / 16 * 16};
}

}  // namespace

std::vector<CacheHints> make_hints(const Plan& plan, const Schedule& schedule,
                                   const std::vector<TacticPointer>& tactics, CUdeviceptr constants) {
  std::vector<CacheHints> hints(plan.steps.size());
  for (std::size_t step = 0; step < hints.size(); ++step) {
    const std::vector<int>& sources = schedule.waits_for[step];
    hints[step].backwards =
        !sources.empty() && hints[sources[0]].backwards == 0 && !tactics[step]->uses_library();
    // The last step fetches for the next run.
    const auto [start, bytes] = span_of_constants(plan, schedule, plan.steps[(step + 1) % hints.size()]);
    hints[step].upcoming = constants + start;
    hints[step].upcoming_bytes = static_cast<std::uint32_t>(bytes);
  }
  return hints;
}

}  // namespace boxkiln::cuda
