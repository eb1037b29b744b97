#pragma once

#include "backend/cuda/plan/planner.h"

namespace boxkiln::cuda {

/// One step for this max-pool and for the later ones of the same picture, or of each other, as in a
/// detector's spatial pyramid. Nothing, if the node is not such a pool or stands alone with a small window.
std::optional<Step> pool_pyramid_step(Planner& planner, const Node& first);

}  // namespace boxkiln::cuda
