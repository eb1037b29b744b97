#pragma once

#include "graph/ops/elementwise.h"

#include "graph/graph.h"

namespace boxkiln::cuda {

/// softmax(logits(queries x keys)) x values, with queries [..., T, D], keys [..., D, S] and values [..., S,
/// E].
struct Attention final : Op {
  BOXKILN_OP(Attention);

  /// Further inputs are the operands of `logits`, such as a scale and a mask.
  enum Input { kQueries, kKeys, kValues, kOperands };

  /// Empty if the scores are the logits.
  Elementwise logits;
  /// Where the scores stand among its inputs.
  int scores_at = 0;
  /// These have the same number of T x S or T x E matrices, in the same order.
  Shape scores_shape, logits_shape, output_shape;
  /// Whether a row whose softmax is not a number, because all of it is masked, gives zeros.
  bool zeroes_blank_rows = false;
};

/// Replaces each pair of matrix products with a softmax between them.
Graph fuse_attention(Graph graph);

}  // namespace boxkiln::cuda
