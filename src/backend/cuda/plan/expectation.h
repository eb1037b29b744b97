#pragma once

#include "backend/cuda/plan/expressions.h"

namespace boxkiln::cuda {

/// The mean of `values` under the softmax of a short axis, which is kept with size 1. Heads that predict a
/// distribution for each side of a box end in this.
struct Expectation final : Op {
  BOXKILN_OP(Expectation);

  int axis = 0;
  std::vector<float> values;
};

/// Replaces each Softmax that only feeds a layer with one output. One thread then does both, in FP32.
Graph fuse_expectations(Graph graph);

Body expectation_expression(Site& site);

}  // namespace boxkiln::cuda
