#include <fstream>

#include "backend/cpu/machine.h"
#include "backend/cpu/program.h"
#include "base/text.h"
#include "base/version.h"

namespace boxkiln::cpu {
namespace {

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const std::size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

class CpuBackend final : public Backend {
 public:
  /// Planning times nothing, so there is no plan worth storing.
  DeviceInfo info() const override { return {"cpu", name_, ""}; }
  /// A node with no kernel runs its reference implementation, without leaving the arena.
  bool supports(const Graph& /*graph*/, const Node& /*node*/) const override { return true; }
  std::shared_ptr<const Program> compile(const Graph& graph, const CompileOptions& options,
                                         PlanStore& /*store*/) const override {
    return make_program(make_plan(graph, options));
  }
  std::optional<PeakRates> peak_rates(int threads) const override {
    return measure_peak_rates(thread_count(threads));
  }
  std::size_t allocated_bytes() const override { return cpu::allocated_bytes(); }

 private:
  std::string name_ = text("{} ({})", processor_name(), name_of(best_isa()));
};

std::shared_ptr<const Backend> open_cpu(int /*ordinal*/) {
  return std::make_shared<CpuBackend>();
}

}  // namespace
}  // namespace boxkiln::cpu

extern "C" const boxkiln::BackendModule* boxkiln_backend_module() {
  static const boxkiln::BackendModule module{boxkiln::local_build_id(), boxkiln::cpu::open_cpu};
  return &module;
}
