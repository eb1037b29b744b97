#pragma once

#include <map>
#include <string>

namespace boxkiln {

/// Reads a TensorRT calibration cache: for each tensor's name, the step of its symmetric int8 levels. A step
/// is finite, and 0 for a tensor that calibration found to be all zeros. Errors name the file and the line.
std::map<std::string, float> read_calibration_cache(const std::string& path);

}  // namespace boxkiln
