#include <algorithm>

#include "graph/ops/kept_rows.h"
#include "passes/counts/rows.h"
#include "passes/rules.h"

namespace boxkiln::passes {

bool bound_counts(Rewriter& rewriter, const Node& node) {
  using namespace counts;
  // Each rewrite lets later nodes fold, and rows are known to be the same only once their flags are merged.
  if (fold_constants(rewriter, node)) return true;
  if (rewriter.is_typed(node)) return merge_duplicates(rewriter, node);
  if (node.as<KeptRows>() != nullptr) return false;
  constexpr Rule kRules[] = {fold_sizes,  bound_non_zero,  bound_top_k,      bound_kept_boxes,
                             gather_rows, scatter_rows,    reduce_rows,      pass_row_wise,
                             join_rows,   take_first_rows, drop_empty_guard, take_joined_part};
  return std::ranges::any_of(kRules, [&](Rule rule) { return rule(rewriter, node); });
}

}  // namespace boxkiln::passes
