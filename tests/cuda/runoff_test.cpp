#include "backend/cuda/runtime/runoff.h"

#include <gtest/gtest.h>

#include <map>

namespace boxkiln::cuda {
namespace {

TEST(CudaRunoff, ARivalMustWinTwiceAndThenTakesAllItsSteps) {
  const TacticPointer first = chain_tactic({});
  const TacticPointer lucky = chain_tactic({});
  const TacticPointer faster = chain_tactic({});
  std::map<TacticPointer, int> calls;
  const PlanTimer time = [&](const std::vector<TacticPointer>& tactics) {
    const bool is_first_call = ++calls[tactics[0]] == 1;
    if (tactics[0] == lucky) return is_first_call ? 0.5 : 1.1;
    return tactics[0] == faster ? 0.9 : 1.0;
  };
  std::vector<TacticPointer> tactics(3, first);
  hold_runoffs({{{0, 2}, {lucky}}}, time, tactics);
  EXPECT_EQ(tactics, std::vector(3, first));
  hold_runoffs({{{0, 2}, {faster, lucky}}}, time, tactics);
  EXPECT_EQ(tactics, (std::vector{faster, first, faster}));
}

}  // namespace
}  // namespace boxkiln::cuda
