#pragma once

#include "backend/backend.h"

namespace boxkiln {

/// The least time that a step could take on a device.
struct Floor {
  double milliseconds = 0;
  std::string_view bound;  ///< What sets it: "compute" or "memory".
};

/// Empty for a step whose work is not known, such as one on the host, or whose precision has no known peak.
std::optional<Floor> floor_of(const StepInfo& step, const PeakRates& peaks);

}  // namespace boxkiln
