#pragma once

#include "backend/cuda/plan/plan.h"

namespace boxkiln::cuda {

/// What a layer's kernels read as kBias: the bias, padded. For a layer with 8-bit tensors the rest of
/// layer.cuh's `LevelConstants` follows, and whatever those take over is removed from the layer's epilogue.
Tensor fold_layer_constants(const Graph& graph, const Node& node, Layer& layer);

}  // namespace boxkiln::cuda
