#pragma once

#include "engine/engine_state.h"

namespace boxkiln {

/// Of a convolution or matrix product that has been through the passes; 0 for any other node.
double multiply_adds(const Graph& graph, const Node& node);

/// How much of the network's multiply-adds is done on 8-bit levels, for inputs of these shapes. It counts the
/// model's own, so it is the same on every device, however one pads its layers.
double int8_share(const EngineState& engine, std::span<const Shape> shapes);

}  // namespace boxkiln
