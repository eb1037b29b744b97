#pragma once

#include "graph/graph.h"
#include "graph/ops/epilogue.h"

// What Conv, ConvTranspose and Dense share.
namespace boxkiln {

inline constexpr std::size_t kLayerInputs = kLayerOutputSteps + 1;

/// Checks all but the shapes of the data and the weights, and gives the output's type.
Inferred layer_output(Operands inputs, const Shape& shape, int channel_axis, const Epilogue& epilogue);
/// The data as float32, less its zero point.
Tensor centred_data(Tensors inputs, const Epilogue& epilogue);
/// Turns float32 sums of products into results.
Tensor finish_layer(Tensor sums, int channel_axis, Tensors inputs, const Epilogue& epilogue);

/// Whether a layer's data and weights are 8-bit.
inline bool multiplies_levels(const Node& layer) {
  return layer.input(kLayerScales) != kNoValue;
}
/// Whether any of a layer's tensors is 8-bit.
bool touches_levels(const Graph& graph, const Node& layer);

}  // namespace boxkiln
