#pragma once

#include <string>

#include "boxkiln/engine.h"

namespace boxkiln::cli {

/// A line for each reason that an fp16 or int8 engine has to keep layers in FP32, with the first `most` of
/// their names. Empty for other precisions.
std::string describe_kept_in_fp32(const Engine& engine, std::size_t most);

}  // namespace boxkiln::cli
