#pragma once

#include "passes/rewriter.h"

// Each rule has a file of the same name. passes.cpp gives their order.
namespace boxkiln::passes {

/// Types each node that it can, and replaces those whose results are known already.
bool fold_constants(Rewriter& rewriter, const Node& node);
/// A composite whose inputs have types becomes its parts.
bool expand_composites(Rewriter& rewriter, const Node& node);
/// Work on a number of rows that depends on data is done on the most that there can be. See counts/rows.h.
bool bound_counts(Rewriter& rewriter, const Node& node);
/// NonMaxSuppression with constant settings becomes BoundedNms and ListKeptBoxes.
bool bound_suppression(Rewriter& rewriter, const Node& node);

// The rest are given typed nodes only.

/// CumSum, GatherND and scatters at constant indices become operators that every device has.
bool lower_indexing(Rewriter& rewriter, const Node& node);
/// Squeeze, Unsqueeze, Flatten, Split and evenly spaced Gather become Reshape and Slice.
bool lower_movement(Rewriter& rewriter, const Node& node);
/// Gemm, BatchNorm, 1-D windows, vector products and the old Softmax become the forms that back ends run.
bool lower_layers(Rewriter& rewriter, const Node& node);
bool remove_identities(Rewriter& rewriter, const Node& node);
/// Two reshapes, transposes or slices in a row become one, and so do two slices that a Concat puts back
/// together.
bool merge_movement(Rewriter& rewriter, const Node& node);
/// A node that repeats an earlier one is dropped.
bool merge_duplicates(Rewriter& rewriter, const Node& node);
bool recognize_activations(Rewriter& rewriter, const Node& node);
bool recognize_layer_norm(Rewriter& rewriter, const Node& node);
/// A TopK of a few very long rows becomes one of their parts, side by side, and one of the winners.
bool split_long_top_k(Rewriter& rewriter, const Node& node);
/// Zero padding becomes the padding of the convolution that reads it.
bool fold_padding(Rewriter& rewriter, const Node& node);
/// Arithmetic with one constant for each channel goes into the weights and bias of the layer before it.
bool fold_channel_arithmetic(Rewriter& rewriter, const Node& node);
/// An activation moves ahead of the reshapes and transposes that part it from a layer.
bool hoist_activations(Rewriter& rewriter, const Node& node);
bool fuse_epilogues(Rewriter& rewriter, const Node& node);
/// Each Pointwise becomes an Elementwise, taking in those that only it reads.
bool fuse_elementwise(Rewriter& rewriter, const Node& node);

}  // namespace boxkiln::passes
