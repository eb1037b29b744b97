#include "backend/cuda/libraries/hardware_jpeg.h"
#include "backend/cuda/runtime/peak_rates.h"
#include "backend/cuda/runtime/program.h"
#include "backend/cuda/runtime/queue.h"
#include "base/text.h"
#include "base/version.h"

namespace boxkiln::cuda {
namespace {

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(int ordinal) : device_(Device::open(ordinal)) {}

  DeviceInfo info() const override {
    const Target& target = device_.target;
    return {text("cuda:{}", device_.ordinal), device_.name,
            text("cuda sm_{} x{} build {}", target.architecture, target.multiprocessors, local_build_id())};
  }

  bool supports(const Graph& graph, const Node& node) const override { return cuda::supports(graph, node); }

  std::shared_ptr<const Program> compile(const Graph& graph, const CompileOptions& options,
                                         PlanStore& store) const override {
    return std::make_shared<CudaProgram>(
        device_, make_plan(graph, device_.target, options.precision, options.kept), options, store);
  }

  std::optional<PeakRates> peak_rates(int /*threads*/) const override { return cuda::peak_rates(device_); }
  std::size_t allocated_bytes() const override { return *device_.allocated_bytes; }
  MirroredMemory allocate(std::size_t bytes) const override { return allocate_mirrored(device_, bytes); }
  std::unique_ptr<Queue> make_queue() const override { return cuda::make_queue(device_); }
  std::unique_ptr<JpegDecoder> make_jpeg_decoder() const override { return cuda::make_jpeg_decoder(device_); }

 private:
  const Device& device_;
};

std::shared_ptr<const Backend> open(int ordinal) {
  return std::make_shared<CudaBackend>(ordinal);
}

}  // namespace
}  // namespace boxkiln::cuda

extern "C" const boxkiln::BackendModule* boxkiln_backend_module() {
  static const boxkiln::BackendModule module{boxkiln::local_build_id(), boxkiln::cuda::open};
  return &module;
}
