#include <gtest/gtest.h>

#include "backend/cuda/plan/schedule.h"

namespace boxkiln::cuda {
namespace {

TEST(CudaScratch, BranchesTakeTurnsOnlyIfTogetherTheyExceedTheWorkspace) {
  Plan plan;
  for (int buffer = 0; buffer < 3; ++buffer) {
    plan.buffers.push_back({.space = Space::output, .bytes = 4});
    plan.steps.push_back({.arguments = {{buffer, 0, true}}});
  }
  const std::vector<std::size_t> needs{1024, 0, 512};

  const Schedule roomy = make_schedule(plan, needs, 1536);
  EXPECT_EQ(roomy.scratch_bytes, 1536);
  EXPECT_TRUE(roomy.waits_for[2].empty());

  const Schedule tight = make_schedule(plan, needs, 1535);
  EXPECT_EQ(tight.scratch_bytes, 1024);
  EXPECT_EQ(tight.bytes_of(Space::arena), 1024 + tight.bytes_of(Space::output));
  EXPECT_EQ(tight.waits_for[2], std::vector{0});
}

}  // namespace
}  // namespace boxkiln::cuda
