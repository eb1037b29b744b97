#include "describe.h"

#include "base/text.h"
#include "console.h"
#include "engine/engine_state.h"
#include "engine/segmented_program.h"

namespace boxkiln::cli {

std::string describe_device(const Engine& engine) {
  return text("{}, {}", engine.device(), engine.state().device().name);
}

std::string describe(const Detection& detection) {
  const Box& box = detection.box;
  return text("{} {:.3f} [{:.1f}, {:.1f}, {:.1f}, {:.1f}]", detection.label, detection.score, box.x1, box.y1,
              box.x2, box.y2);
}

std::string describe(const Program& program) {
  const std::vector<StepInfo> steps = program.steps();
  std::vector<std::string> on_host;
  for (const StepInfo& step : steps) {
    if (step.tactic == kHostTactic) on_host.push_back(step.name);
  }
  return text("{} step{}, {} of working memory; host steps: {}", steps.size(), steps.size() == 1 ? "" : "s",
              describe_bytes(program.arena_bytes()), on_host.empty() ? "none" : join(on_host));
}

std::string describe_names(std::string_view title, std::span<const std::string> names, std::size_t most) {
  return text("  {} ({}): {}{}", title, names.size(), join(names.first(std::min(names.size(), most))),
              names.size() > most ? ", ..." : "");
}

}  // namespace boxkiln::cli
