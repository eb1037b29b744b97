#include "passes/patterns.h"

#include "graph/ops/convolution.h"
#include "graph/ops/matmul.h"

namespace boxkiln::passes {
namespace {

template <class Action>
auto visit_layer(const Node& layer, Action action) {
  if (const auto* op = layer.as<Conv>()) return action(*op);
  if (const auto* op = layer.as<ConvTranspose>()) return action(*op);
  return action(*layer.as<Dense>());
}

}  // namespace

bool computes(const Node& node, Function function) {
  const auto* op = node.as<Pointwise>();
  return op != nullptr && op->function == function;
}

const Node* made_by(const Rewriter& rewriter, ValueId value, Function function) {
  const Node* node = rewriter.producer(value);
  return node != nullptr && computes(*node, function) ? node : nullptr;
}

WithConstant with_constant(const Rewriter& rewriter, const Node* node, Function function) {
  if (node == nullptr || !computes(*node, function)) return {};
  const bool commutes = function == Function::add || function == Function::mul || function == Function::min ||
                        function == Function::max;
  WithConstant found{node->inputs[0], node->inputs[1]};
  if (commutes && rewriter.constant(found.data)) std::swap(found.data, found.constant);
  const TensorType type = rewriter.type(node->outputs[0]);
  const bool matches = rewriter.constant(found.constant) && type.element == DataType::float32 &&
                       rewriter.type(found.data) == type;
  return matches ? found : WithConstant{};
}

Activation activation_of(const Node& node) {
  const auto* op = node.as<Pointwise>();
  if (op == nullptr) return {};
  switch (op->function) {
    case Function::relu:
    case Function::leaky_relu:
    case Function::elu:
    case Function::softplus:
    case Function::clip:
    case Function::sigmoid:
    case Function::tanh:
    case Function::hard_sigmoid:
    case Function::hard_swish:
    case Function::silu:
    case Function::mish:
    case Function::gelu:
    case Function::gelu_tanh:
      return {op->function, op->alpha, op->beta};
    default:
      return {};
  }
}

const Node* sole_layer(const Rewriter& rewriter, ValueId value) {
  const Node* node = rewriter.producer(value);
  if (node == nullptr || !(node->as<Conv>() || node->as<ConvTranspose>() || node->as<Dense>()))
    return nullptr;
  return rewriter.used_once(value) && rewriter.type(value).element == DataType::float32 ? node : nullptr;
}

Epilogue epilogue_of(const Node& layer) {
  return visit_layer(layer, [](const auto& op) { return op.epilogue; });
}

bool is_bare(const Node& layer) {
  const Epilogue epilogue = epilogue_of(layer);
  return epilogue == Epilogue{.levels = epilogue.levels} && layer.input(kLayerResidual) == kNoValue;
}

std::shared_ptr<const Op> with_epilogue(const Node& layer, const Epilogue& epilogue) {
  return visit_layer(layer, [&](auto op) -> std::shared_ptr<const Op> {
    op.epilogue = epilogue;
    return std::make_shared<const decltype(op)>(std::move(op));
  });
}

std::vector<ValueId> with_input(std::vector<ValueId> inputs, LayerInput which, ValueId value) {
  if (inputs.size() <= which) inputs.resize(which + 1, kNoValue);
  inputs[which] = value;
  return inputs;
}

}  // namespace boxkiln::passes
