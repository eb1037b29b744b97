#include "backend/cuda/runtime/runner.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"

namespace boxkiln::cuda {

CudaRunner::CudaRunner(const CudaProgram& program, std::shared_ptr<const Program> owner)
    : program_(program),
      owner_(std::move(owner)),
      stream_(program.device()),
      staging_(program.device(), stream_, program.threads()),
      known_inputs_(program.plan().inputs.size()) {
  const DeviceScope scope(program.device());
  allocate();
  // A library may load code or allocate on its first launch, which it must not do while being recorded.
  for (int step = 0; step < program.plan().steps.size(); ++step) {
    if (program.tactic(step).uses_library()) program.tactic(step).enqueue(stream_, bindings_of(step));
  }
  stream_.wait();
  recording_ = record();
}

void CudaRunner::allocate() {
  const Device& device = program_.device();
  const Schedule& schedule = program_.schedule();
  for (const Space space : {Space::arena, Space::input, Space::mapped}) {
    Memory& memory = memory_[static_cast<int>(space)];
    memory =
        (space == Space::mapped ? allocate_pinned : allocate_on_device)(device, schedule.bytes_of(space));
    stream_.clear(memory, schedule.bytes_of(space));
  }
  const Memory& arena = memory_of(Space::arena);
  memory_[static_cast<int>(Space::output)] = Memory(arena, arena.get() + schedule.outputs_offset);
  memory_[static_cast<int>(Space::constant)] = program_.constants();
  outputs_on_host_ = allocate_pinned(device, schedule.bytes_of(Space::output));
}

std::byte* CudaRunner::start_of(int buffer) const {
  if (const auto apart = repetition_.inputs.find(buffer); apart != repetition_.inputs.end())
    return apart->second.get();
  return memory_of(program_.schedule().spaces[buffer]).get() + program_.schedule().offsets[buffer];
}

Bindings CudaRunner::bindings_of(int step) const {
  Bindings bindings{{},
                    address_of(memory_of(Space::arena)) + program_.schedule().workspace_offsets[step],
                    program_.hints(step)};
  for (const Argument& argument : program_.plan().steps[step].arguments) {
    bindings.pointers.push_back(reinterpret_cast<CUdeviceptr>(start_of(argument.buffer) + argument.offset));
  }
  return bindings;
}

Recording CudaRunner::record() const {
  return stream_.record([&] {
    std::vector<std::vector<CUgraphNode>> last_nodes;
    for (int step = 0; step < program_.plan().steps.size(); ++step) {
      std::vector<CUgraphNode> nodes;
      for (const int earlier : program_.schedule().waits_for[step]) {
        nodes.insert(nodes.end(), last_nodes[earlier].begin(), last_nodes[earlier].end());
      }
      stream_.set_predecessors(nodes);
      program_.tactic(step).enqueue(stream_, bindings_of(step));
      last_nodes.push_back(stream_.predecessors());
    }
  });
}

void CudaRunner::set_inputs_apart() {
  if (repetition_.recording) return;
  const Plan& plan = program_.plan();
  for (std::size_t index = 0; index < plan.inputs.size(); ++index) {
    const int buffer = plan.inputs[index].buffer;
    if (program_.schedule().spaces[buffer] != Space::arena) continue;
    const std::size_t bytes = plan.buffers[buffer].bytes;
    const Memory& memory = repetition_.inputs[buffer] = allocate_on_device(program_.device(), bytes);
    last_inputs_.empty() ? stream_.clear(memory, bytes)
                         : stream_.upload(address_of(memory), last_inputs_[index].bytes());
  }
  repetition_.recording = repetition_.inputs.empty() ? recording_ : record();
}

void CudaRunner::check_inputs(Tensors inputs) const {
  const Plan& plan = program_.plan();
  if (inputs.size() != plan.inputs.size())
    fail_input("{} inputs were given, not {}", inputs.size(), plan.inputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Place& place = plan.inputs[index];
    const TensorType wanted{place.element, place.shape};
    if (type_of(inputs[index]) != wanted) {
      fail_input("input {} is {}, not {}", index, to_string(type_of(inputs[index])), to_string(wanted));
    }
  }
}

/// Frames and thresholds seldom change from run to run, and even the smallest copy takes microseconds.
void CudaRunner::upload_input(std::size_t index, std::span<const std::byte> bytes) {
  constexpr std::size_t kMostKnownBytes = 4096;
  std::vector<std::byte>& known = known_inputs_[index];
  if (std::ranges::equal(known, bytes)) return;
  copy_on(stream_.handle(), start_of(program_.plan().inputs[index].buffer), bytes.data(), bytes.size());
  if (bytes.size() <= kMostKnownBytes) known.assign(bytes.begin(), bytes.end());
}

std::optional<std::vector<Tensor>> CudaRunner::enqueue(Tensors inputs, void* stream) {
  const DeviceScope scope(program_.device());
  check_inputs(inputs);
  repetition_ = {};
  last_inputs_.clear();
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    known_inputs_[index].clear();
    const std::span<const std::byte> bytes = inputs[index].bytes();
    copy_on(static_cast<CUstream>(stream), start_of(program_.plan().inputs[index].buffer), bytes.data(),
            bytes.size());
  }
  CUDA_CALL(cuGraphLaunch, recording_.get(), static_cast<CUstream>(stream));
  std::vector<Tensor> outputs;
  for (const Place& place : program_.plan().outputs)
    outputs.push_back(Tensor::borrow(place.element, place.shape, start_of(place.buffer)));
  return outputs;
}

std::optional<std::string> CudaRunner::take_fault() {
  const Plan& plan = program_.plan();
  const std::int32_t fault = std::exchange(*reinterpret_cast<std::int32_t*>(start_of(plan.fault_buffer)), 0);
  if (fault == 0) return std::nullopt;
  return plan.faults.at(fault - 1);
}

std::vector<Tensor> CudaRunner::run(Tensors inputs) {
  const DeviceScope scope(program_.device());
  const Plan& plan = program_.plan();
  take_fault();  // Timing may have left one.
  check_inputs(inputs);
  repetition_ = {};
  last_inputs_.assign(inputs.begin(), inputs.end());
  for (std::size_t index = 0; index < inputs.size(); ++index) upload_input(index, inputs[index].bytes());
  stream_.play(recording_);
  stream_.copy(outputs_on_host_, memory_of(Space::output), program_.schedule().bytes_of(Space::output));
  stream_.wait();
  if (const std::optional<std::string> fault = take_fault()) fail_input("{}", *fault);

  std::vector<Tensor> outputs;
  for (const Place& place : plan.outputs) {
    const Memory& block =
        plan.buffers[place.buffer].space == Space::mapped ? memory_of(Space::mapped) : outputs_on_host_;
    outputs.push_back(Tensor::borrow(place.element, place.shape,
                                     block.get() + program_.schedule().offsets[place.buffer], block));
  }
  return outputs;
}

void CudaRunner::stage(std::span<Frame> frames) {
  const DeviceScope scope(program_.device());
  staging_.stage(frames);
}

std::vector<double> CudaRunner::time(int repeats) {
  const DeviceScope scope(program_.device());
  set_inputs_apart();
  return stream_.time(repetition_.recording, repeats);
}

double CudaRunner::time_afresh() {
  constexpr int kRepeats = 6;
  set_inputs_apart();
  return std::ranges::min(stream_.time(record(), kRepeats));
}

std::vector<double> CudaRunner::profile(int repeats) {
  const DeviceScope scope(program_.device());
  set_inputs_apart();
  // No step overwrites what it reads, so taken in order each one repeats on its real data.
  std::vector<double> times;
  for (int step = 0; step < program_.plan().steps.size(); ++step) {
    times.push_back(
        time_tactic(stream_, program_.tactic(step), bindings_of(step), std::clamp(repeats / 10, 1, 10)));
  }
  return times;
}

}  // namespace boxkiln::cuda
