#pragma once

#include "graph/ops/epilogue.h"
#include "passes/rewriter.h"

// What several rules look for.
namespace boxkiln::passes {

bool computes(const Node& node, Function function);
/// The Pointwise that makes a value, if it has this function.
const Node* made_by(const Rewriter& rewriter, ValueId value, Function function);

/// A function of a tensor and a constant.
struct WithConstant {
  ValueId data = kNoValue;
  ValueId constant = kNoValue;
  explicit operator bool() const { return data != kNoValue; }
};
/// Matches a float32 node whose output has the shape of its data. The constant comes second, unless the
/// function commutes.
WithConstant with_constant(const Rewriter& rewriter, const Node* node, Function function);

/// The node's function, if it is one that an Epilogue may hold.
Activation activation_of(const Node& node);

/// The float32 Conv, ConvTranspose or Dense that makes a value, if that value is used once.
const Node* sole_layer(const Rewriter& rewriter, ValueId value);
Epilogue epilogue_of(const Node& layer);
/// Whether nothing follows a layer's sum and bias yet.
bool is_bare(const Node& layer);
/// A copy of a layer's operator.
std::shared_ptr<const Op> with_epilogue(const Node& layer, const Epilogue& epilogue);
/// A layer's inputs with one of them set.
std::vector<ValueId> with_input(std::vector<ValueId> inputs, LayerInput which, ValueId value);

}  // namespace boxkiln::passes
