#include "backend/cuda/libraries/libraries.h"

#include "backend/cuda/libraries/cudnn_api.h"
#include "backend/cuda/runtime/trials.h"
#include "boxkiln/error.h"

namespace boxkiln::cuda {
namespace {

template <class Action>
auto unless_declined(const std::string& step, const Action& action) -> decltype(action()) {
  try {
    return action();
  } catch (const Error& error) {
    trace_tuning(step, "library", error.what());
    return {};
  }
}

}  // namespace

LibraryTactics library_tactics(const Device& device, const Step& step, std::size_t workspace_bytes) {
  LibraryTactics found;
  const auto add = [&](const auto& start, const auto& list) {
    try {
      start(device);
    } catch (const Error& error) {
      found.faults.emplace_back(error.what());
      return;
    }
    for (const TacticMaker& make : unless_declined(step.info.name, list)) {
      found.makers.emplace_back([name = step.info.name, make] { return unless_declined(name, make); });
    }
  };
  if (const auto& layer = step.convolution)
    add(cudnn::handles_of, [&] { return cudnn_tactics(device, *layer, workspace_bytes); });
  if (const auto& product = step.product)
    add(start_cublas, [&] { return cublas_tactics(device, *product, workspace_bytes); });
  return found;
}

TacticPointer restore_library_tactic(const Device& device, const Step& step, const std::string& name,
                                     const std::string& saved) {
  return unless_declined(step.info.name, [&]() -> TacticPointer {
    if (step.convolution && name.starts_with("cudnn"))
      return restore_cudnn_tactic(device, *step.convolution, saved);
    if (step.product && name.starts_with("cublaslt"))
      return restore_cublas_tactic(device, *step.product, saved);
    return nullptr;
  });
}

}  // namespace boxkiln::cuda
