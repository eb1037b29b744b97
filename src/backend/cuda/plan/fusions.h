#pragma once

#include <span>

#include "backend/cuda/plan/layer_kernels.h"

namespace boxkiln::cuda {

/// The layers of a fusion's parts.
FusedLayers layers_of(const Plan& plan, const std::vector<int>& parts);

/// Every run of a plan's steps that one kernel could replace. They may overlap.
std::vector<Fusion> find_fusions(const Plan& plan, const Target& target);

/// Replaces steps by the fusions that gain most, given each one's gain, and drops the other fusions.
void apply_fusions(Plan& plan, std::span<const double> gains);

}  // namespace boxkiln::cuda
