#pragma once

#include <functional>

#include "graph/graph.h"

namespace boxkiln {

/// An operator that runs graphs. What they read from the graph around them comes as its last inputs, and as
/// their last ports.
struct ControlFlow : Op {
  virtual std::vector<DataType> output_elements() const = 0;
  /// The nodes that will run, if the constants among the inputs decide that, with a port for each input. An
  /// input with no type is one whose shape is not known.
  virtual std::optional<Graph> flattened(Operands inputs) const = 0;

  std::vector<Graph> bodies;
};

/// Runs the first body if input 0 is true, and otherwise the second.
struct If final : ControlFlow {
  BOXKILN_OP(If);
  std::vector<DataType> output_elements() const override;
  std::optional<Graph> flattened(Operands inputs) const override;
};

/// Inputs: the most rounds, whether to start, and the carried tensors. Its body takes the round's number in
/// place of the first, and gives whether to go on, the next carried tensors, and any to collect. Outputs: the
/// last carried tensors, then each collection stacked along a new first axis.
struct Loop final : ControlFlow {
  BOXKILN_OP(Loop);
  void fields(FieldVisitor& visit) override;
  std::vector<DataType> output_elements() const override;
  std::optional<Graph> flattened(Operands inputs) const override;

  enum Input { kRounds, kGoing, kFirstCarried };
  /// More rounds than these are an error, so that a model cannot hang its caller.
  static constexpr std::int64_t kMostRounds = 100'000;

  std::int64_t carried = 0;
};

/// Whether a node of the graph, or of a body in it, passes the test.
bool any_node(const Graph& graph, const std::function<bool(const Node&)>& test);

}  // namespace boxkiln
