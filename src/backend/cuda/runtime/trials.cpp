#include "backend/cuda/runtime/trials.h"

#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>

#include "backend/cuda/plan/source_text.h"
#include "base/fail.h"

namespace boxkiln::cuda {
namespace {

/// Wide enough for any rounding, since it only has to catch a tactic that computes something else.
constexpr float kMostDisagreement = 0.01F;
/// A step this heavy hides the gaps between launches, so that few need be timed.
constexpr std::int64_t kHeavyBytes = 50'000'000;
constexpr std::array kTrialElements{DataType::float32, DataType::float16, DataType::int8, DataType::uint8};
constexpr std::size_t kExtremesBytes = 2 * sizeof(float);

}  // namespace

void trace_tuning(const std::string& step, const std::string& tactic, const std::string& outcome) {
  static const bool wanted = std::getenv("BOXKILN_TRACE_TUNING") != nullptr;
  if (wanted) std::fputs(text("{}: {}: {}\n", step, tactic, outcome).c_str(), stderr);
}

Kernel trial_kernel(const std::string& function) {
  return {function,
          "#include \"tuning.cuh\"\n" + entry_point("", "TuningArguments", function + "(arguments);"), 1024};
}

TimingLock::TimingLock() {
  const char* path = std::getenv("BOXKILN_TIMING_LOCK");
  if (path == nullptr || *path == '\0') return;
  file_.reset(std::fopen(path, "ae"));
  if (!file_ || flock(fileno(file_.get()), LOCK_EX) != 0)
    fail_system("BOXKILN_TIMING_LOCK: cannot lock {}", path);
}

Trials::Trials(const Device& device)
    : device_(device),
      stream_(device),
      fill_(kernel_tactic(device, trial_kernel("fill_with_noise"))),
      compare_(kernel_tactic(device, trial_kernel("compare"))),
      extremes_(allocate_on_device(device, kExtremesBytes)),
      extremes_on_host_(allocate_pinned(device, kExtremesBytes)) {}

void Trials::launch(const Tactic& kernel, const Buffer& buffer, const Memory& first,
                    const Memory& second) const {
  // Other elements count as words of float32.
  const std::size_t kind =
      (std::ranges::find(kTrialElements, buffer.element) - kTrialElements.begin()) % kTrialElements.size();
  kernel.enqueue(stream_, {{address_of(first), address_of(second), address_of(extremes_),
                            buffer.bytes / size_of(kTrialElements[kind]), kind}});
}

float Trials::disagreement(const Buffer& buffer, const Memory& expected, const Memory& actual) const {
  stream_.clear(extremes_, kExtremesBytes);
  launch(*compare_, buffer, expected, actual);
  stream_.copy(extremes_on_host_, extremes_, kExtremesBytes);
  stream_.wait();
  const auto* extremes = reinterpret_cast<const float*>(extremes_on_host_.get());
  const float rounding = is_eight_bit(buffer.element) ? 1 : 0;
  return (extremes[1] - rounding) / std::max(extremes[0], 1.0F);
}

std::vector<Timing> Trials::time(const Plan& plan, const Step& step,
                                 const std::vector<TacticPointer>& tactics, bool is_fusion) const {
  std::map<int, Memory> memory;
  Bindings bindings;
  for (const Argument& argument : step.arguments) {
    const Buffer& buffer = plan.buffers[argument.buffer];
    Memory& block = memory[argument.buffer];
    if (!block) {
      block = allocate_on_device(device_, buffer.bytes);
      buffer.contents ? stream_.upload(address_of(block), buffer.contents.bytes())
                      : launch(*fill_, buffer, block);
    }
    bindings.pointers.push_back(address_of(block) + argument.offset);
  }
  std::size_t workspace_bytes = 0;
  for (const TacticPointer& tactic : tactics)
    workspace_bytes = std::max(workspace_bytes, tactic->workspace_bytes());
  const Memory workspace = allocate_on_device(device_, workspace_bytes);
  bindings.workspace = address_of(workspace);
  const int written = std::ranges::find(step.arguments, true, &Argument::written)->buffer;
  const Buffer& output = plan.buffers[written];
  const Memory expected = allocate_on_device(device_, output.bytes);

  const int launches = step.info.bytes > kHeavyBytes ? 3 : 10;
  std::vector<Timing> timed;
  for (const TacticPointer& tactic : tactics) {
    try {
      launch(*fill_, output, memory[written]);
      tactic->enqueue(stream_, bindings);
      if (tactic == tactics[0]) stream_.copy(expected, memory[written], output.bytes);
      const float share = disagreement(output, expected, memory[written]);
      if (!(share <= kMostDisagreement))
        fail_system("it differs from {} by {:.3g}", tactics[0]->name(), share);
      timed.push_back({time_tactic(stream_, *tactic, bindings, 2, launches), tactic});
    } catch (const Error& error) {
      if (tactic == tactics[0] || (!tactic->uses_library() && !is_fusion))
        fail_system("kernel {}: {}", tactic->name(), error.what());
      trace_tuning(step.info.name, tactic->name(), error.what());
      // Throws if the failure took the context with it.
      stream_.wait();
    }
  }
  const double best = std::ranges::min(timed, {}, &Timing::milliseconds).milliseconds;
  for (auto& [milliseconds, tactic] : timed) {
    if (milliseconds <= best * kCloseEnough || tactic == tactics[0]) {
      milliseconds = time_tactic(stream_, *tactic, bindings, 3, launches);
    }
    trace_tuning(step.info.name, tactic->name(), text("{:.2f} us", milliseconds * 1000));
  }
  return timed;
}

}  // namespace boxkiln::cuda
