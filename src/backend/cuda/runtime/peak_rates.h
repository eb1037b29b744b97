#pragma once

#include "backend/cuda/runtime/device.h"

namespace boxkiln::cuda {

/// From the card's top clocks, its bus and its multiprocessors. Empty for an architecture that is not known.
std::optional<PeakRates> peak_rates(const Device& device);

}  // namespace boxkiln::cuda
