#include "cuda/guarded_plan.h"

#include <gtest/gtest.h>

namespace boxkiln::testing {
namespace {

using namespace cuda;

constexpr std::size_t kGuardBytes = 65536;
/// NaN in FP16 and FP32, so that reading a guard shows too.
constexpr unsigned char kPoison = 0xFF;

}  // namespace

GuardedPlan::GuardedPlan(const Device& device, const Plan& plan, const std::vector<Tensor>& inputs)
    : device_(device), plan_(plan), stream_(device) {
  for (const Buffer& buffer : plan.buffers) {
    const std::size_t bytes = buffer.bytes + 2 * kGuardBytes;
    memory_.push_back(allocate_on_device(device, bytes));
    CUDA_CALL(cuMemsetD8Async, address_of(memory_.back()), kPoison, bytes, stream_.handle());
    if (buffer.contents) stream_.upload(address_of(memory_.back()) + kGuardBytes, buffer.contents.bytes());
  }
  for (std::size_t index = 0; index < inputs.size(); ++index)
    stream_.upload(start_of(plan.inputs[index].buffer), inputs[index].bytes());
  for (const Step& step : plan.steps) tactics_.push_back(kernel_tactic(device, step.kernels[0]));
}

CUdeviceptr GuardedPlan::start_of(int buffer) const {
  return address_of(memory_[buffer]) + kGuardBytes;
}

std::vector<float> GuardedPlan::run(std::size_t step, const Tactic& tactic) const {
  std::vector<int> written;
  for (int index = 0; index < plan_.buffers.size(); ++index) {
    const Buffer& buffer = plan_.buffers[index];
    if (buffer.space != Space::arena && buffer.space != Space::output) continue;
    CUDA_CALL(cuMemsetD8Async, start_of(index), kPoison, buffer.bytes, stream_.handle());
    written.push_back(index);
  }
  const Memory workspace = allocate_on_device(device_, tactic.workspace_bytes());
  for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
    Bindings bindings{{}, address_of(workspace)};
    for (const Argument& argument : plan_.steps[index].arguments)
      bindings.pointers.push_back(start_of(argument.buffer) + argument.offset);
    (index == step ? tactic : *tactics_[index]).enqueue(stream_, bindings);
  }
  const auto download = [&](void* to, CUdeviceptr from, std::size_t bytes) {
    copy_on(stream_.handle(), to, reinterpret_cast<const void*>(from), bytes);
    stream_.wait();
  };
  const std::string intact(kGuardBytes, static_cast<char>(kPoison));
  std::string guard(kGuardBytes, 0);
  for (const int buffer : written) {
    for (const CUdeviceptr at :
         {start_of(buffer) - kGuardBytes, start_of(buffer) + plan_.buffers[buffer].bytes}) {
      download(guard.data(), at, kGuardBytes);
      EXPECT_TRUE(guard == intact) << tactic.name() << " wrote outside buffer " << buffer;
    }
  }
  std::vector<float> output(element_count(plan_.outputs[0].shape));
  download(output.data(), start_of(plan_.outputs[0].buffer), output.size() * sizeof(float));
  return output;
}

}  // namespace boxkiln::testing
