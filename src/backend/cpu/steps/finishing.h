#pragma once

#include "backend/cpu/builder.h"

namespace boxkiln::cpu {

/// The epilogue of a layer that has levels, as passes over its sums. Those of float data include the bias.
class Finishing {
 public:
  /// The views are of [N, C, H, W], with adjacent channels.
  Finishing(Builder& builder, const Node& node, const Epilogue& epilogue, View output, View residual);

  Finish bound(const Task& task) const;

 private:
  std::vector<FinishPass> passes_;
  Index field_size_;
  View constants_;
  View output_;
  View residual_;
  int output_zero_;
};

/// A step that finishes channels-last sums which an earlier one has written out whole.
void add_finishing_step(Builder& builder, const Node& node, const Epilogue& epilogue, const View& sums);

/// The values of a layer's constant input, repeated to one for each filter; `absent` if it is left out.
std::vector<float> for_each_filter(const Graph& graph, const Node& node, LayerInput input, float absent);

}  // namespace boxkiln::cpu
