#include <cmath>

#include "passes/patterns.h"
#include "passes/rules.h"

namespace boxkiln::passes {
namespace {

/// A layer whose epilogue still has room at its end.
const Node* open_layer(const Rewriter& rewriter, ValueId value) {
  const Node* layer = sole_layer(rewriter, value);
  return layer != nullptr && !epilogue_of(*layer).last ? layer : nullptr;
}

bool has_residual(const Node& layer) {
  return layer.input(kLayerResidual) != kNoValue;
}

bool replace_with_layer(Rewriter& rewriter, const Node& node, const Node& layer, const Epilogue& epilogue) {
  return rewriter.replace(node, rewriter.add(layer.name, with_epilogue(layer, epilogue), layer.inputs));
}

bool fuse_activation(Rewriter& rewriter, const Node& node, Activation activation) {
  const Node* layer = open_layer(rewriter, node.inputs[0]);
  if (layer == nullptr) return false;
  Epilogue epilogue = epilogue_of(*layer);
  (is_bare(*layer) ? epilogue.first : epilogue.last) = activation;
  return replace_with_layer(rewriter, node, *layer, epilogue);
}

bool fuse_scalar(Rewriter& rewriter, const Node& node, Function function) {
  const WithConstant match = with_constant(rewriter, &node, function);
  const std::optional<float> scalar = rewriter.scalar(match.constant);
  const Node* layer = open_layer(rewriter, match.data);
  if (!scalar || layer == nullptr) return false;
  Epilogue epilogue = epilogue_of(*layer);
  if (function == Function::add || function == Function::sub) {
    epilogue.shift += function == Function::add ? *scalar : -*scalar;
  } else {
    if (has_residual(*layer)) return false;
    const float factor = function == Function::mul ? *scalar : 1 / *scalar;
    epilogue.scale *= factor;
    epilogue.shift *= factor;
  }
  return std::isfinite(epilogue.scale) && std::isfinite(epilogue.shift) &&
         replace_with_layer(rewriter, node, *layer, epilogue);
}

/// The layer moves down to the sum, where the residual is certain to exist.
bool fuse_residual(Rewriter& rewriter, const Node& sum) {
  if (rewriter.type(sum.inputs[0]) != rewriter.type(sum.inputs[1])) return false;
  for (const int side : {0, 1}) {
    const Node* layer = open_layer(rewriter, sum.inputs[side]);
    if (layer == nullptr || has_residual(*layer)) continue;
    const std::vector<ValueId> inputs = with_input(layer->inputs, kLayerResidual, sum.inputs[1 - side]);
    return rewriter.replace(sum, rewriter.add(layer->name, layer->op, inputs));
  }
  return false;
}

}  // namespace

bool fuse_epilogues(Rewriter& rewriter, const Node& node) {
  if (const Activation activation = activation_of(node)) return fuse_activation(rewriter, node, activation);
  for (const Function function : {Function::add, Function::sub, Function::mul, Function::div}) {
    if (fuse_scalar(rewriter, node, function)) return true;
  }
  return computes(node, Function::add) && fuse_residual(rewriter, node);
}

}  // namespace boxkiln::passes
