#include "int8_report.h"

#include "base/text.h"
#include "describe.h"
#include "engine/engine_file.h"
#include "engine/engine_state.h"

namespace boxkiln::cli {

std::string describe_int8(const Engine& engine, double share, std::size_t most) {
  const EngineContents& contents = engine.state().contents();
  if (share == 0 && engine.precision() != Precision::int8) return {};
  std::vector<std::string> lines{text("int8_share: {:.3f} of the multiply-adds", share)};
  if (const std::optional<GateRecord>& gate = contents.gate) {
    lines.push_back(text("  agreement with fp32: {:.3f} (pictures held back: {}, boxes: {})", gate->agreement,
                         gate->pictures, gate->boxes));
    lines.push_back(gate->returned_layers.empty()
                        ? "  layers returned to float: none"
                        : describe_names("layers returned to float", gate->returned_layers, most));
  } else {
    lines.emplace_back("  agreement with fp32: not measured");
  }
  return join(lines, "\n");
}

}  // namespace boxkiln::cli
