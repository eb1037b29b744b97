#pragma once

#include "backend/cuda/plan/plan.h"

namespace boxkiln::cuda {

/// A launch of one block for each row, and the type from ranking.cuh that suits it.
struct RankingLaunch {
  Kernel kernel;
  std::string type;
};
RankingLaunch ranking_launch(const Target& target, std::int64_t rows, std::int64_t length);

}  // namespace boxkiln::cuda
