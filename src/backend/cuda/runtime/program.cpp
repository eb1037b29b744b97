#include "backend/cuda/runtime/program.h"

#include <algorithm>

#include "backend/cuda/runtime/hints.h"
#include "backend/cuda/runtime/runner.h"
#include "backend/cuda/runtime/trials.h"
#include "backend/cuda/runtime/tuner.h"
#include "base/files.h"
#include "base/text.h"

namespace boxkiln::cuda {

CudaProgram::CudaProgram(const Device& device, Plan plan, const CompileOptions& options, PlanStore& store)
    : device_(device), plan_(std::move(plan)), threads_(options.threads) {
  const DeviceScope scope(device);
  choose(options, store);
  for (std::size_t index = 0; index < tactics_.size(); ++index) {
    const Tactic& tactic = *tactics_[index];
    Step& step = plan_.steps[index];
    step.info.tactic = tactic.name();
    if (tactic.uses_library() && step.product) step.info.precision = name_of(step.product->math);
  }
  adopt(best_schedule(options, store));
  for (Step& step : plan_.steps) step.kernels.clear();
}

void CudaProgram::choose(const CompileOptions& options, PlanStore& store) {
  std::optional<CudaRunner> runner;
  tactics_ = choose_tactics(device_, plan_, options, store, [&](const std::vector<TacticPointer>& tactics) {
    tactics_ = tactics;
    adopt(runner ? schedule_ : schedule_in(Order::chain, options));
    return (runner ? *runner : runner.emplace(*this, nullptr)).time_afresh();
  });
}

Schedule CudaProgram::schedule_in(Order order, const CompileOptions& options) const {
  std::vector<std::size_t> workspace_bytes;
  for (const TacticPointer& tactic : tactics_) workspace_bytes.push_back(tactic->workspace_bytes());
  return make_schedule(plan_, workspace_bytes, options.workspace_bytes, order);
}

void CudaProgram::upload_constants() {
  constants_ = allocate_on_device(device_, schedule_.bytes_of(Space::constant));
  const Stream stream(device_);
  for (std::size_t index = 0; index < plan_.buffers.size(); ++index) {
    const Tensor& contents = plan_.buffers[index].contents;
    if (contents && schedule_.used[index]) {
      stream.upload(address_of(constants_) + schedule_.offsets[index], contents.bytes());
    }
  }
  stream.wait();
  for (Buffer& buffer : plan_.buffers) buffer.contents = {};
}

void CudaProgram::adopt(const Schedule& schedule) {
  schedule_ = schedule;
  // Every schedule of a plan has them in the same places.
  if (!constants_) upload_constants();
  hints_ = make_hints(plan_, schedule_, tactics_, address_of(constants_));
}

/// Branches fill an idle GPU, but take more memory, and a step with two predecessors cannot start early.
Schedule CudaProgram::best_schedule(const CompileOptions& options, PlanStore& store) {
  std::vector<Schedule> schedules;
  for (const Order order : {Order::chain, Order::small_branches, Order::branches}) {
    Schedule schedule = schedule_in(order, options);
    if (schedules.empty() || (schedule.has_branches() && schedule.waits_for != schedules.back().waits_for))
      schedules.push_back(std::move(schedule));
  }
  if (schedules.size() == 1) return schedules[0];
  std::string description;
  for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
    description += hash_of(plan_.steps[index].kernels[0].source) + tactics_[index]->name();
    for (const Schedule& schedule : schedules) description += join(schedule.waits_for[index]) + ";";
  }
  const std::string key = "order/" + hash_of(description);
  const std::optional<std::string> stored = store.find(key);
  for (std::size_t index = 0; index < schedules.size(); ++index) {
    if (stored == std::to_string(index)) return schedules[index];
  }
  if (!options.tune) return schedules[0];
  const TimingLock lock;
  std::vector<double> costs;
  for (const Schedule& schedule : schedules) {
    adopt(schedule);
    // A hundredth of the time is worth one of the memory.
    const auto bytes = static_cast<double>(schedule.bytes_of(Space::constant) + arena_bytes());
    costs.push_back(CudaRunner(*this, nullptr).time_afresh() * bytes);
  }
  const auto best = std::ranges::min_element(costs) - costs.begin();
  store.put(key, std::to_string(best));
  return schedules[best];
}

std::vector<StepInfo> CudaProgram::steps() const {
  std::vector<StepInfo> infos;
  for (const Step& step : plan_.steps) infos.push_back(step.info);
  return infos;
}

std::size_t CudaProgram::arena_bytes() const {
  return schedule_.bytes_of(Space::arena) + schedule_.bytes_of(Space::input);
}

std::unique_ptr<Runner> CudaProgram::make_runner() const {
  return std::make_unique<CudaRunner>(*this, shared_from_this());
}

}  // namespace boxkiln::cuda
