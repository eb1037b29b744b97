#include "passes/passes.h"

#include "base/fail.h"
#include "graph/ops/linear_quantization.h"
#include "graph/ops/quantize.h"
#include "passes/levels/rules.h"
#include "passes/lower_levels.h"
#include "passes/rules.h"

namespace boxkiln {
namespace passes {
namespace {

template <Rule kRule>
bool when_typed(Rewriter& rewriter, const Node& node) {
  return rewriter.is_typed(node) && kRule(rewriter, node);
}

/// Each is repeated until it matches nowhere.
constexpr Rule kLowering[] = {
    // These bring the graph down to the operators that back ends run.
    fold_constants,
    expand_composites,
    bound_counts,
    bound_suppression,
    when_typed<lower_indexing>,
    when_typed<lower_movement>,
    when_typed<lower_layers>,
    when_typed<lower_linear_quantization>,
};

/// Layers take the quantised weights that they can, and the rest become floats.
constexpr Rule kTakingWeights[] = {when_typed<multiply_levels>, fold_dequantized};

constexpr Rule kMerging[] = {
    // Merging comes twice, the second time for the neighbours that identities stood between.
    when_typed<merge_movement>,   when_typed<remove_identities>, when_typed<merge_movement>,
    when_typed<merge_duplicates>, when_typed<merge_conversions>,
};

/// Re-batching comes before these.
constexpr Rule kFusing[] = {
    // Patterns are recognised before folding takes their first steps away.
    when_typed<recognize_activations>,
    when_typed<recognize_layer_norm>,
    when_typed<split_long_top_k>,
    when_typed<simplify_clamps>,
    when_typed<fold_padding>,
    when_typed<fold_channel_arithmetic>,
    when_typed<hoist_activations>,
    when_typed<fuse_epilogues>,
    // This opens more layers to their readers.
    when_typed<fuse_rounding>,
    when_typed<fuse_epilogues>,
    // Last, since the others match Pointwise.
    when_typed<fuse_elementwise>,
};

constexpr Rule kBeforeHoisting[] = {when_typed<merge_conversions>, when_typed<simplify_clamps>,
                                    when_typed<merge_conversions>};

constexpr Rule kAfterHoisting[] = {
    // A constant may have been quantised, and operators have become neighbours.
    fold_dequantized,           when_typed<simplify_clamps>,   when_typed<merge_conversions>,
    when_typed<merge_movement>, when_typed<remove_identities>, when_typed<merge_duplicates>,
    when_typed<fold_padding>,   when_typed<fuse_rounding>,     when_typed<fuse_conversions>,
};

void bind_shapes(Graph& graph, std::span<const Shape> shapes) {
  if (shapes.size() != graph.inputs.size()) {
    fail_input("the model takes {} inputs, but got {} shapes", graph.inputs.size(), shapes.size());
  }
  for (Value& value : graph.values) {
    if (!value.constant) value.type.reset();
  }
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const Port& port = graph.inputs[index];
    with_subject(text("input '{}'", port.name), [&] { return element_count(shapes[index]); });
    graph.values[port.value].type = TensorType{port.element, shapes[index]};
  }
}

void apply_rules(Graph& graph, std::span<const Rule> rules) {
  for (const Rule rule : rules) {
    while (Rewriter::sweep(graph, rule)) {
    }
  }
}

bool has_conversions(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const Node& node) {
    return node.as<Quantize>() || node.as<Dequantize>() || node.as<DequantizeLinear>();
  });
}

}  // namespace
}  // namespace passes

Graph simplify(Graph graph, std::span<const Shape> input_shapes) {
  passes::bind_shapes(graph, input_shapes);
  passes::remove_dead_code(graph);
  passes::apply_rules(graph, passes::kLowering);
  if (passes::has_conversions(graph)) passes::apply_rules(graph, passes::kTakingWeights);
  passes::apply_rules(graph, passes::kMerging);
  return graph;
}

Graph optimize(Graph graph, std::span<const Shape> input_shapes) {
  graph = simplify(std::move(graph), input_shapes);
  passes::apply_rules(graph, passes::kFusing);
  lower_levels(graph);
  return graph;
}

void lower_levels(Graph& graph) {
  if (!passes::has_conversions(graph)) return;
  passes::remove_dead_code(graph);
  passes::apply_rules(graph, passes::kTakingWeights);
  passes::apply_rules(graph, passes::kBeforeHoisting);
  passes::hoist_quantize(graph);
  passes::apply_rules(graph, passes::kAfterHoisting);
  passes::centre_levels(graph);
}

Graph decompose(Graph graph, std::span<const Shape> input_shapes) {
  passes::bind_shapes(graph, input_shapes);
  passes::remove_dead_code(graph);
  while (passes::Rewriter::sweep(graph, passes::fold_constants) ||
         passes::Rewriter::sweep(graph, passes::expand_composites)) {
  }
  return graph;
}

}  // namespace boxkiln
