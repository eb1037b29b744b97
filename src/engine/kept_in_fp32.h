#pragma once

#include <map>

#include "backend/fp16_safety.h"
#include "engine/engine_state.h"

namespace boxkiln {

/// The nodes that an fp16 or int8 engine keeps in FP32 on a GPU, by reason, for inputs of these shapes.
std::map<Hazard, std::vector<std::string>> kept_in_fp32(const EngineState& engine,
                                                        std::span<const Shape> shapes);

}  // namespace boxkiln
