#pragma once

#include "build/int8/candidates.h"

namespace boxkiln::int8 {

/// The network's candidates, with the scales of the TensorRT calibration cache at `path`. Those that it lacks
/// are left out, with a notice. Throws if it was made for another model.
std::vector<Candidate> cached_scales(const Graph& imported, const Network& network, const std::string& path,
                                     const LoadOptions& load);

}  // namespace boxkiln::int8
