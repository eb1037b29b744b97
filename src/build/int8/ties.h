#pragma once

#include <map>

#include "graph/graph.h"

namespace boxkiln::int8 {

/// A tensor that is to become levels.
struct Reading {
  int axis = 1;  ///< That of its channels.
  bool has_one_step = false;
};

/// Tensors that hold some of the same elements, since one was sliced, joined, shuffled or pooled from
/// another. Those elements can be rounded once and moved as levels if the tensors share a zero point, and if
/// the channels that hold them share a step.
struct Family {
  /// For each channel of each tensor, which of the steps it takes.
  std::map<ValueId, std::vector<int>> ties;
  int steps = 0;
};

/// Each of the tensors is in one family.
std::vector<Family> find_families(const Graph& graph, const std::map<ValueId, Reading>& readings);

}  // namespace boxkiln::int8
