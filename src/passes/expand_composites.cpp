#include "graph/composite.h"
#include "passes/place_parts.h"
#include "passes/rules.h"

namespace boxkiln::passes {

bool expand_composites(Rewriter& rewriter, const Node& node) {
  const auto* op = node.as<Composite>();
  if (op == nullptr || !rewriter.has_types(node.inputs)) return false;
  return place_parts(rewriter, node, op->decompose(rewriter.graph().operands(node)));
}

}  // namespace boxkiln::passes
