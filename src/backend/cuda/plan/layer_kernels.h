#pragma once

#include "backend/cuda/plan/plan.h"

namespace boxkiln::cuda {

/// A depthwise layer with its neighbours.
struct FusedLayers {
  std::optional<Layer> expand;
  Layer depthwise;
  Layer project;
};

// Each gives our kernels of one kind that are worth timing, the likeliest first.

/// For any layer that is not depthwise.
std::vector<Kernel> gemm_kernels(const Layer& layer, const Target& target, int wanted);
/// None unless the layer is FP16 or INT8 and ungrouped, and the GPU is Hopper.
std::vector<Kernel> pipelined_kernels(const Layer& layer, const Target& target, int wanted);
std::vector<Kernel> depthwise_kernels(const Layer& layer, const Target& target);
std::vector<Kernel> fused_kernels(const FusedLayers& layers, const Target& target, int wanted);

/// The struct that those kernels are specialised with.
std::string layer_source(const Layer& layer, std::string_view name = "Layer");
/// The `Instruction` struct, which spells out wgmma for so many columns.
std::string wgmma_source(const Layer& layer, std::int64_t columns, bool weights_first = false);
/// TensorMap::window_bounds for a layer's windows.
Shape window_bounds(const WindowGeometry& window);

}  // namespace boxkiln::cuda
