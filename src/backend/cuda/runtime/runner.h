#pragma once

#include <map>

#include "backend/cuda/runtime/program.h"
#include "backend/cuda/runtime/staging.h"

namespace boxkiln::cuda {

/// One caller's stream, arena and CUDA graph. The graph never changes; uploads happen outside it.
class CudaRunner final : public Runner {
 public:
  CudaRunner(const CudaProgram& program, std::shared_ptr<const Program> owner);

  std::vector<Tensor> run(Tensors inputs) override;
  std::optional<std::vector<Tensor>> enqueue(Tensors inputs, void* stream) override;
  std::optional<std::string> take_fault() override;
  void stage(std::span<Frame> frames) override;
  std::vector<double> time(int repeats) override;
  std::vector<double> profile(int repeats) override;
  /// The least milliseconds of a few runs with the program's present tactics, which may have changed.
  double time_afresh();

 private:
  void allocate();
  const Memory& memory_of(Space space) const { return memory_[static_cast<int>(space)]; }
  std::byte* start_of(int buffer) const;
  Bindings bindings_of(int step) const;
  void check_inputs(Tensors inputs) const;
  void upload_input(std::size_t index, std::span<const std::byte> bytes);
  Recording record() const;
  void set_inputs_apart();

  const CudaProgram& program_;
  std::shared_ptr<const Program> owner_;
  Stream stream_;
  std::array<Memory, kSpaces> memory_;
  Memory outputs_on_host_;
  Staging staging_;
  /// What each small input holds on the device, or nothing if that is not known.
  std::vector<std::vector<std::byte>> known_inputs_;
  Recording recording_;

  /// A run overwrites its large inputs, so repeating it takes a second recording, which reads them elsewhere.
  struct Repetition {
    std::map<int, Memory> inputs;  ///< By buffer.
    Recording recording;
  };
  std::vector<Tensor> last_inputs_;
  Repetition repetition_;
};

}  // namespace boxkiln::cuda
