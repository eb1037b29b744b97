#pragma once

#include "build/source.h"

namespace boxkiln {

/// If `build` names a folder of pictures, runs them in FP32 and notes in the source's settings which tensors
/// FP16 cannot hold. The other options must have been applied.
void calibrate(ModelSource& source, const BuildOptions& build, const LoadOptions& load);

}  // namespace boxkiln
