#include "base/convert.h"
#include "graph/ops/layer.h"
#include "graph/ops/quantize.h"
#include "passes/levels/grid.h"
#include "passes/levels/rules.h"
#include "passes/patterns.h"

// What becomes of a Quantize or Dequantize once it stands in its place.
namespace boxkiln::passes {
namespace {

/// The bounds of a ReLU or clip.
std::optional<std::pair<float, float>> bounds_of(const Activation& activation) {
  if (activation.function == Function::relu) return std::pair{0.0F, INFINITY};
  if (activation.function == Function::clip) return std::pair{activation.alpha, activation.beta};
  return {};
}

bool saturation_implies(const Activation& activation, const Grid& grid) {
  const auto bounds = bounds_of(activation);
  const Levels& levels = grid.levels;
  return bounds && std::ranges::all_of(grid.steps.values<float>(), [&](float step) {
           return levels.nearest(bounds->first / step) == static_cast<float>(levels.lowest()) &&
                  levels.nearest(bounds->second / step) == static_cast<float>(levels.highest());
         });
}

/// The function of a Pointwise, or of an Elementwise that has only one.
Activation lone_activation(const Node& node) {
  const auto* chain = node.as<Elementwise>();
  if (chain == nullptr) return activation_of(node);
  const Elementwise::Instruction& only = chain->instructions[0];
  return chain->instructions.size() == 1 ? Activation{only.function, only.alpha, only.beta} : Activation{};
}

/// The levels that a value was dequantised from, if they lie on this grid.
ValueId levels_on(Rewriter& rewriter, ValueId value, const Grid& grid) {
  const Node* source = rewriter.producer<Dequantize>(value);
  return grid_of(rewriter.graph(), source) == grid ? source->inputs[0] : kNoValue;
}

bool fuse_residual(Rewriter& rewriter, const Node& layer) {
  const Node* source = rewriter.producer<Dequantize>(layer.input(kLayerResidual));
  const std::optional<Grid> grid = grid_of(rewriter.graph(), source);
  if (!grid || !grid->has_one_step()) return false;
  Epilogue epilogue = epilogue_of(layer);
  epilogue.levels.residual_zero = grid->levels.zero;
  epilogue.levels.residual_step = grid->steps.values<float>()[0];
  return rewriter.replace(layer, rewriter.add(layer.name, with_epilogue(layer, epilogue),
                                              with_input(layer.inputs, kLayerResidual, source->inputs[0])));
}

bool fuse_output(Rewriter& rewriter, const Node& quantize) {
  const Node* layer = sole_layer(rewriter, quantize.inputs[0]);
  const std::optional<Grid> grid = grid_of(rewriter.graph(), &quantize);
  if (layer == nullptr || !grid || !can_write_levels(rewriter.graph(), *layer, *grid)) return false;
  Epilogue epilogue = epilogue_of(*layer);
  epilogue.levels.output = grid->levels;
  if (saturation_implies(epilogue.last, *grid)) epilogue.last = {};
  const bool first_is_last = !epilogue.last && epilogue.scale == 1 && epilogue.shift == 0 &&
                             layer->input(kLayerResidual) == kNoValue;
  if (first_is_last && saturation_implies(epilogue.first, *grid)) epilogue.first = {};
  const ValueId steps =
      rewriter.add_constant(layer->name + "/steps", grid->steps.reshaped({grid->steps.size()}));
  return rewriter.replace(quantize, rewriter.add(layer->name, with_epilogue(*layer, epilogue),
                                                 with_input(layer->inputs, kLayerOutputSteps, steps)));
}

/// The layer behind a value that is Dequantize(Quantize(layer)) on this grid, if nothing else reads the
/// three.
const Node* rounded_layer(Rewriter& rewriter, ValueId value, const Grid& grid) {
  const Node* quantize = rewriter.producer<Quantize>(levels_on(rewriter, value, grid));
  if (quantize == nullptr || grid_of(rewriter.graph(), quantize) != grid) return nullptr;
  const bool is_private = rewriter.used_once(value) && rewriter.used_once(quantize->outputs[0]);
  return is_private ? sole_layer(rewriter, quantize->inputs[0]) : nullptr;
}

/// The same value, straight from a layer that counts in steps, rounds, and scales back.
ValueId round_in_layer(Rewriter& rewriter, ValueId value) {
  const std::optional<Grid> grid = grid_of(rewriter.graph(), rewriter.producer<Dequantize>(value));
  const Node* layer = grid && grid->has_one_step() ? rounded_layer(rewriter, value, *grid) : nullptr;
  if (!grid || layer == nullptr || !multiplies_levels(*layer) || !can_take_levels(rewriter.graph(), *layer))
    return kNoValue;
  Epilogue epilogue = epilogue_of(*layer);
  const auto bounds =
      bounds_of(epilogue.first ? epilogue.first : Activation{Function::clip, -INFINITY, INFINITY});
  if (!bounds || epilogue != Epilogue{.first = epilogue.first, .levels = epilogue.levels} ||
      layer->input(kLayerResidual) != kNoValue)
    return kNoValue;
  const float step = grid->steps.values<float>()[0];
  const auto in_steps = [&](float bound) {
    return grid->levels.nearest(bound / step) - static_cast<float>(grid->levels.zero);
  };
  epilogue.first = {Function::round, in_steps(bounds->first), in_steps(bounds->second)};
  epilogue.scale = step;
  if (epilogue.first.alpha >= epilogue.first.beta) return kNoValue;
  std::vector<ValueId> inputs = layer->inputs;
  for (const LayerInput index : {kLayerBias, kLayerScales}) {
    if (inputs[index] == kNoValue) continue;
    Tensor counted = rewriter.constant(inputs[index]).clone();
    for (float& number : counted.values<float>()) number /= step;
    inputs[index] = rewriter.add_constant(layer->name + "/in_steps", counted);
  }
  return rewriter.add(layer->name, with_epilogue(*layer, epilogue), inputs);
}

}  // namespace

bool merge_conversions(Rewriter& rewriter, const Node& node) {
  const std::optional<Grid> grid = grid_of(rewriter.graph(), &node);
  if (!grid) return false;
  if (const ValueId levels = levels_on(rewriter, node.inputs[0], *grid); levels != kNoValue)
    return rewriter.replace(node, levels);
  for (const Node* earlier : rewriter.earlier_readers(node.inputs[0])) {
    if (grid_of(rewriter.graph(), earlier) == grid) return rewriter.replace(node, earlier->outputs[0]);
  }
  return false;
}

bool simplify_clamps(Rewriter& rewriter, const Node& node) {
  const Node* clamp = node.as<Quantize>() ? rewriter.producer(node.inputs[0]) : nullptr;
  if (clamp == nullptr || !bounds_of(lone_activation(*clamp))) return false;
  const std::optional<Grid> grid = grid_of(rewriter.graph(), &node);
  if (!grid || !rewriter.used_once(node.inputs[0])) return false;
  const auto quantize = [&](ValueId value) {
    return rewriter.replace(node, rewriter.add(node.name, node.op, {value, node.inputs[1]}));
  };
  if (saturation_implies(lone_activation(*clamp), *grid)) return quantize(clamp->inputs[0]);
  const Node* first = rewriter.producer<Quantize>(levels_on(rewriter, clamp->inputs[0], *grid));
  return grid_of(rewriter.graph(), first) == grid && rewriter.used_once(clamp->inputs[0]) &&
         rewriter.used_once(first->outputs[0]) &&
         quantize(rewriter.add(clamp->name, clamp->op, {first->inputs[0]}));
}

bool fuse_rounding(Rewriter& rewriter, const Node& node) {
  const bool is_sum =
      computes(node, Function::add) && rewriter.type(node.inputs[0]) == rewriter.type(node.inputs[1]);
  if (!is_sum && !activation_of(node) && !node.as<Quantize>()) return false;
  // Only one layer can take in a sum.
  if (is_sum && (sole_layer(rewriter, node.inputs[0]) || sole_layer(rewriter, node.inputs[1]))) return false;
  for (int side = 0; side < (is_sum ? 2 : 1); ++side) {
    std::vector<ValueId> inputs = node.inputs;
    inputs[side] = round_in_layer(rewriter, inputs[side]);
    if (inputs[side] != kNoValue) return rewriter.replace(node, rewriter.add(node.name, node.op, inputs));
  }
  return false;
}

bool fuse_conversions(Rewriter& rewriter, const Node& node) {
  if (node.as<Quantize>()) return fuse_output(rewriter, node);
  return can_take_levels(rewriter.graph(), node) && fuse_residual(rewriter, node);
}

}  // namespace boxkiln::passes
