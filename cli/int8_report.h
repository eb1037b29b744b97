#pragma once

#include "backend/backend.h"
#include "boxkiln/engine.h"

namespace boxkiln::cli {

/// Of all the steps, or of those that run in one precision.
std::int64_t multiply_adds(const Program& program, std::string_view only_in = {});
double int8_share(const Program& program);

/// How much of an engine runs in INT8 and how it fared at the gate, with the first `most` names of each list
/// of layers. Empty if none of it does.
std::string describe_int8(const Engine& engine, const Program& program, std::size_t most);

}  // namespace boxkiln::cli
