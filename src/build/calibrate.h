#pragma once

#include "build/source.h"

namespace boxkiln {

/// For BuildOptions::max_drop.
inline constexpr double kUsualMaxDrop = 0.12;

/// Notes in the source's settings what the pictures or the calibration cache that `build` names have to tell:
/// which tensors FP16 cannot hold, and INT8's scales. Throws if int8 is left with no scales.
/// The other options must have been applied.
void calibrate(ModelSource& source, const BuildOptions& build, const LoadOptions& load);

}  // namespace boxkiln
