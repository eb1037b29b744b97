#pragma once

#include "build/source.h"

namespace boxkiln::int8 {

/// Gives the source scales from the calibration cache that `build` names, or else from its pictures. If there
/// are pictures, the gate has its say, and they show what the float layers must keep in FP32.
void calibrate(ModelSource& source, const BuildOptions& build, const LoadOptions& load);

}  // namespace boxkiln::int8
