#include "base/convert.h"
#include "graph/indexing.h"
#include "graph/inliner.h"
#include "graph/ops/convolution.h"
#include "graph/ops/linear_quantization.h"
#include "graph/ops/matmul.h"
#include "graph/ops/quantize.h"
#include "graph/ops/reshape.h"
#include "passes/levels/grid.h"
#include "passes/levels/rules.h"
#include "passes/patterns.h"
#include "passes/rules.h"

namespace boxkiln::passes {
namespace {

/// How many operators may stand between a Dequantize and the layer that it is for.
constexpr int kMostMoves = 8;

/// Models in float16 have casts that do nothing once imported.
bool changes_nothing(Rewriter& rewriter, const Node& node) {
  return (computes(node, Function::identity) || computes(node, Function::cast)) &&
         rewriter.type(node.inputs[0]) == rewriter.type(node.outputs[0]);
}

/// The nodes that make quantised weights, last first; none for any other value.
std::vector<const Node*> makers_of_weights(Rewriter& rewriter, ValueId value) {
  std::vector<const Node*> makers;
  while (const Node* node = rewriter.producer(value)) {
    if (!rewriter.is_typed(*node)) break;
    makers.push_back(node);
    if (dequantizes_weights(rewriter.graph(), *node)) return makers;
    if (!node->as<Reshape>() && !node->as<Transpose>() && !node->as<Slice>() &&
        !changes_nothing(rewriter, *node))
      break;
    value = node->inputs[0];
  }
  return {};
}

/// Whole numbers from -255 to 255, and the step of each filter's.
struct Weights {
  Tensor levels;
  std::vector<float> steps;
};

/// The levels less their zero point, and each one's step.
std::pair<Tensor, Tensor> levels_and_steps(Rewriter& rewriter, const Node& node) {
  const Tensor stored = rewriter.constant(node.inputs[0]);
  DequantizeLinear centre;
  Tensor steps;
  if (const auto* op = node.as<DequantizeLinear>()) {
    centre = *op;
    steps = make_tensor(op->scale.shape_for(stored.shape()), op->scale.steps);
  } else if (const auto* plain = node.as<Dequantize>()) {
    centre.scale.zeros = {plain->zero};
    steps = rewriter.constant(node.inputs[1]);
  }
  centre.scale.steps.assign(centre.scale.zeros.size(), 1);
  return {centre.evaluate({&stored, 1})[0], broadcast_to(steps, stored.shape())};
}

std::optional<Weights> quantized_weights(Rewriter& rewriter, ValueId value) {
  std::vector<const Node*> makers = makers_of_weights(rewriter, value);
  if (makers.empty() || rewriter.type(value).size() == 0) return {};
  auto [levels, steps] = levels_and_steps(rewriter, *makers.back());
  for (makers.pop_back(); !makers.empty(); makers.pop_back()) {
    std::vector<Tensor> arguments;
    for (const ValueId input : makers.back()->inputs) arguments.push_back(rewriter.constant(input));
    for (Tensor* moved : {&levels, &steps}) {
      arguments[0] = *moved;
      *moved = makers.back()->op->evaluate(arguments)[0];
    }
  }
  Weights weights{levels};
  const std::int64_t depth = levels.size() / levels.shape()[0];
  for (std::int64_t start = 0; start < levels.size(); start += depth) {
    const std::span<const float> filter = steps.values<float>().subspan(start, depth);
    if (std::ranges::count(filter, filter[0]) != depth) return {};
    weights.steps.push_back(filter[0]);
  }
  return weights;
}

/// The levels and the one step from which every element of a value was dequantised, if there are such.
std::optional<std::pair<Levels, float>> origin_of(Rewriter& rewriter, ValueId value, int moves = 0) {
  const Node* node = rewriter.producer(value);
  if (node == nullptr || moves > kMostMoves || !rewriter.is_typed(*node)) return {};
  if (const std::optional<Grid> grid = grid_of(rewriter.graph(), node)) {
    if (!node->as<Dequantize>() || !grid->has_one_step()) return {};
    return std::pair{grid->levels, grid->steps.values<float>()[0]};
  }
  if (!changes_nothing(rewriter, *node) && !commutes_with_rounding(rewriter.graph(), *node)) return {};
  const auto origin = origin_of(rewriter, node->inputs[0], moves + 1);
  for (std::size_t input = 1; origin && input < data_inputs_of(*node); ++input) {
    if (origin_of(rewriter, node->inputs[input], moves + 1) != origin) return {};
  }
  return origin;
}

bool fits_int8(const Tensor& levels) {
  return std::ranges::all_of(levels.values<float>(),
                             [](float level) { return level >= INT8_MIN && level <= INT8_MAX; });
}

/// Halves the levels, and returns the zeros and ones that are left over.
Weights take_remainders(Weights& weights) {
  Weights remainders{weights.levels.clone(), weights.steps};
  weights.levels = weights.levels.clone();
  for (auto rest = remainders.levels.values<float>().begin(); float& level : weights.levels.values<float>()) {
    level = std::floor(level / 2);
    *rest++ -= 2 * level;
  }
  for (float& step : weights.steps) step *= 2;
  return remainders;
}

}  // namespace

bool dequantizes_weights(const Graph& graph, const Node& node) {
  if (!node.as<DequantizeLinear>() && !node.as<Dequantize>()) return false;
  if (!std::ranges::all_of(node.inputs, [&](ValueId value) { return graph.constant(value) != nullptr; }))
    return false;
  const Tensor* levels = graph.constant(node.input(0));
  return levels != nullptr && is_eight_bit(levels->type()) && levels->shape().size() >= 2;
}

bool fold_dequantized(Rewriter& rewriter, const Node& node) {
  if (!dequantizes_weights(rewriter.graph(), node))
    return rewriter.is_typed(node) && fold_constants(rewriter, node);
  const auto weights = known_results(rewriter.graph(), node);
  return weights && rewriter.replace(node, rewriter.add_constant(node.name, weights->at(0)));
}

bool is_quantized_weights(Rewriter& rewriter, ValueId value) {
  return !makers_of_weights(rewriter, value).empty();
}

bool multiply_levels(Rewriter& rewriter, const Node& node) {
  if (!node.as<Dense>() && !(node.as<Conv>() && rewriter.type(node.outputs[0]).rank() == 4)) return false;
  const auto origin = origin_of(rewriter, node.inputs[kLayerData]);
  std::optional<Weights> weights =
      origin ? quantized_weights(rewriter, node.inputs[kLayerWeights]) : std::nullopt;
  if (!origin || !weights) return false;
  const bool fits = fits_int8(weights->levels);
  Epilogue epilogue = epilogue_of(node);
  if (!fits && (!is_bare(node) || epilogue.levels.output)) return false;

  // This Quantize is exact, and vanishes once it has been hoisted to the Dequantize.
  const float step = origin->second;
  ValueId data = node.inputs[kLayerData];
  const Node* source = rewriter.producer<Dequantize>(data);
  data =
      source != nullptr
          ? source->inputs[0]
          : rewriter.add(node.name + "/levels", Quantize(origin->first),
                         {data, rewriter.add_constant(node.name + "/step", make_tensor<float>({}, {step}))});
  epilogue.levels.data_zero = origin->first.zero;
  const auto add_layer = [&](const std::string& name, std::vector<ValueId> inputs, Weights own) {
    for (float& scale : own.steps) scale *= step;
    inputs =
        with_input(inputs, kLayerScales,
                   rewriter.add_constant(name + "/scales", make_tensor({std::ssize(own.steps)}, own.steps)));
    inputs[kLayerData] = data;
    inputs[kLayerWeights] = rewriter.add_constant(name + "/weights", convert(own.levels, DataType::int8));
    return rewriter.add(name, with_epilogue(node, epilogue), inputs);
  };
  if (fits) return rewriter.replace(node, add_layer(node.name, node.inputs, *weights));

  // Weights with a zero point need a ninth bit. Its sums are small, so they lose nothing as a float residual.
  const ValueId rest = add_layer(node.name + "/ninth_bit", {}, take_remainders(*weights));
  return rewriter.replace(node,
                          add_layer(node.name, with_input(node.inputs, kLayerResidual, rest), *weights));
}

}  // namespace boxkiln::passes
