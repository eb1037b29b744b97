#pragma once

#include "backend/cuda/plan/schedule.h"
#include "backend/cuda/runtime/tactic.h"

namespace boxkiln::cuda {

/// A plan with its tactics chosen and its constants on the device.
class CudaProgram final : public Program {
 public:
  CudaProgram(const Device& device, Plan plan, const CompileOptions& options, PlanStore& store);

  std::vector<StepInfo> steps() const override;
  std::size_t arena_bytes() const override;
  std::size_t scratch_bytes() const override { return schedule_.scratch_bytes; }
  std::unique_ptr<Runner> make_runner() const override;

  const Device& device() const { return device_; }
  const Plan& plan() const { return plan_; }
  int threads() const { return threads_; }
  const Schedule& schedule() const { return schedule_; }
  const Tactic& tactic(int step) const { return *tactics_[step]; }
  const CacheHints& hints(int step) const { return hints_[step]; }
  const Memory& constants() const { return constants_; }

 private:
  void choose(const CompileOptions& options, PlanStore& store);
  Schedule schedule_in(Order order, const CompileOptions& options) const;
  void upload_constants();
  void adopt(const Schedule& schedule);
  Schedule best_schedule(const CompileOptions& options, PlanStore& store);

  const Device& device_;
  Plan plan_;
  int threads_;
  std::vector<TacticPointer> tactics_;
  Schedule schedule_;
  Memory constants_;
  std::vector<CacheHints> hints_;
};

}  // namespace boxkiln::cuda
