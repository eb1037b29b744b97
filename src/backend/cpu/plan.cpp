#include "backend/cpu/plan.h"

#include "backend/cpu/machine.h"
#include "backend/cpu/steps/steps.h"
#include "base/fail.h"

namespace boxkiln::cpu {
namespace {

/// The first that takes a node lowers it.
constexpr Lowering kLowerings[] = {lower_movement, lower_elementwise, lower_with_onednn, lower_layer,
                                   lower_pool,     lower_lines,       lower_sampling,    lower_preprocess,
                                   lower_top_k,    lower_suppression, lower_plugin,      lower_roi_align};

bool has_empty_tensor(const Graph& graph, const Node& node) {
  const auto is_empty = [&](ValueId value) { return value != kNoValue && graph.type(value).size() == 0; };
  return is_empty(node.input(0)) || std::ranges::any_of(node.outputs, is_empty) ||
         (node.as<Concat>() && std::ranges::any_of(node.inputs, is_empty));
}

void lower(Builder& builder, const Node& node, Tactics tactics) {
  if (!has_empty_tensor(builder.graph, node)) {
    for (const Lowering lowering : kLowerings) {
      if (lowering == lower_with_onednn && tactics == Tactics::own) continue;
      if (lowering(builder, node)) return;
    }
  }
  lower_with_reference(builder, node);
}

}  // namespace

Plan make_plan(const Graph& graph, const CompileOptions& options) {
  Builder builder(graph, thread_count(options.threads), options.workspace_bytes);
  const int total = std::ssize(graph.nodes);
  for (int index = 0; index < total; ++index) {
    const Node& node = graph.nodes[index];
    builder.begin(node);
    with_subject(node.label(), [&] { lower(builder, node, options.tactics); });
    if (options.progress) options.progress("planning", index + 1, total);
  }
  return builder.finish();
}

}  // namespace boxkiln::cpu
