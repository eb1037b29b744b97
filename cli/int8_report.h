#pragma once

#include <string>

#include "boxkiln/engine.h"

namespace boxkiln::cli {

/// How much of an engine runs in INT8 and how it fared at the gate, with the first `most` names of each list
/// of layers. Empty if none of it does.
std::string describe_int8(const Engine& engine, double share, std::size_t most);

}  // namespace boxkiln::cli
