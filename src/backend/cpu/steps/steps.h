#pragma once

#include "backend/cpu/builder.h"

namespace boxkiln::cpu {

/// Adds a node's steps and returns true, or declines it without adding any.
using Lowering = bool (*)(Builder& builder, const Node& node);

/// Reshape, Transpose, Slice and Expand are views where they can be; Concat, Pad and Tile are copies.
bool lower_movement(Builder& builder, const Node& node);
/// Elementwise, Quantize and Dequantize, which share a step where they follow each other.
bool lower_elementwise(Builder& builder, const Node& node);
/// MatMul, ConvTranspose, and each Conv that `lower_layer` runs worse or not at all.
bool lower_with_onednn(Builder& builder, const Node& node);
/// Dense, and Conv with one group, one for each channel, or 8-bit data.
bool lower_layer(Builder& builder, const Node& node);
bool lower_pool(Builder& builder, const Node& node);
/// Reduce, ArgReduce, Softmax and LayerNorm.
bool lower_lines(Builder& builder, const Node& node);
bool lower_top_k(Builder& builder, const Node& node);
/// Resize and GridSample.
bool lower_sampling(Builder& builder, const Node& node);
/// RoiAlign that averages.
bool lower_roi_align(Builder& builder, const Node& node);
bool lower_preprocess(Builder& builder, const Node& node);
/// BoundedNms and SelectBoxes.
bool lower_suppression(Builder& builder, const Node& node);
bool lower_plugin(Builder& builder, const Node& node);
/// Takes any node.
void lower_with_reference(Builder& builder, const Node& node);

/// Whether `lower_layer` would take the node.
bool has_layer_kernel(const Graph& graph, const Node& node);
/// Whether all of a layer's inputs but its data and residual are constants.
bool has_constant_parameters(const Graph& graph, const Node& node);
/// Whether no sum of a layer's products of levels can outgrow 32 bits. Its weights are constant.
bool has_safe_sums(const Graph& graph, const Node& node);

struct Copy {
  View from;
  View to;
};
Step copy_step(const Builder& builder, const std::vector<Copy>& copies);

/// The tactic of a step that runs one of our kernels: "avx2 depthwise".
std::string kernel_tactic(std::string_view kernel);

}  // namespace boxkiln::cpu
