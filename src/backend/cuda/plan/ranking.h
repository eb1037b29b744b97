#pragma once

#include "backend/cuda/plan/plan.h"

namespace boxkiln::cuda {

/// A launch of one block for each row, and the type from ranking.cuh that suits it.
struct RankingLaunch {
  Kernel kernel;
  std::string type;
};
/// No more than `most_taken` of a row's elements will be asked for.
RankingLaunch ranking_launch(const Target& target, std::int64_t rows, std::int64_t length,
                             std::int64_t most_taken);

}  // namespace boxkiln::cuda
