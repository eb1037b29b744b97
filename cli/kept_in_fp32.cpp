#include "kept_in_fp32.h"

#include "base/text.h"
#include "describe.h"
#include "engine/engine_file.h"
#include "engine/kept_in_fp32.h"

namespace boxkiln::cli {

std::string describe_kept_in_fp32(const Engine& engine, std::size_t most) {
  if (engine.precision() != Precision::fp16 && engine.precision() != Precision::int8) return {};
  std::vector<std::string> lines;
  std::map<Hazard, std::vector<std::string>> kept;
  if (const auto shapes = engine.state().tuned_shapes()) {
    kept = kept_in_fp32(engine.state(), *shapes);
  } else {
    const KeptTensors& table = engine.state().contents().settings.kept;
    kept[Hazard::pinned].assign(table.pinned.begin(), table.pinned.end());
    kept[Hazard::measured].assign(table.measured.begin(), table.measured.end());
    lines.emplace_back("  what analysis finds for each size; --shape lists it");
  }
  for (const auto& [hazard, names] : kept) {
    if (!names.empty()) lines.insert(lines.begin(), describe_names(describe(hazard), names, most));
  }
  return lines.empty() ? "" : "kept in fp32 on a GPU:\n" + join(lines, "\n");
}

}  // namespace boxkiln::cli
