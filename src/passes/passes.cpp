#include "passes/passes.h"

#include "base/fail.h"
#include "passes/rules.h"

namespace boxkiln {
namespace passes {
namespace {

template <Rule kRule>
bool when_typed(Rewriter& rewriter, const Node& node) {
  return rewriter.is_typed(node) && kRule(rewriter, node);
}

/// Each is repeated until it matches nowhere.
constexpr Rule kSimplifying[] = {
    // These bring the graph down to the operators that back ends run.
    fold_constants,
    expand_composites,
    bound_counts,
    bound_suppression,
    when_typed<lower_indexing>,
    when_typed<lower_movement>,
    when_typed<lower_layers>,
    // Merging comes twice, the second time for the neighbours that identities stood between.
    when_typed<merge_movement>,
    when_typed<remove_identities>,
    when_typed<merge_movement>,
    when_typed<merge_duplicates>,
};

/// Re-batching comes before these.
constexpr Rule kFusing[] = {
    // Patterns are recognised before folding takes their first steps away.
    when_typed<recognize_activations>,
    when_typed<recognize_layer_norm>,
    when_typed<split_long_top_k>,
    when_typed<fold_padding>,
    when_typed<fold_channel_arithmetic>,
    when_typed<hoist_activations>,
    when_typed<fuse_epilogues>,
    // Last, since the others match Pointwise.
    when_typed<fuse_elementwise>,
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

}  // namespace
}  // namespace passes

Graph simplify(Graph graph, std::span<const Shape> input_shapes) {
  passes::bind_shapes(graph, input_shapes);
  passes::remove_dead_code(graph);
  passes::apply_rules(graph, passes::kSimplifying);
  return graph;
}

Graph optimize(Graph graph, std::span<const Shape> input_shapes) {
  graph = simplify(std::move(graph), input_shapes);
  passes::apply_rules(graph, passes::kFusing);
  return graph;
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
