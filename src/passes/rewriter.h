#pragma once

#include <deque>

#include "graph/graph.h"
#include "graph/ops/movement.h"

namespace boxkiln::passes {

class Rewriter;

/// Looks at one node and at what feeds it. Returns true if it replaced all the node's outputs.
using Rule = bool (*)(Rewriter& rewriter, const Node& node);

/// One sweep of a rule over a graph. New nodes go where the visited node stood, so they may read anything
/// that it could. Nodes that lose their last reader are dropped.
class Rewriter {
 public:
  /// Says whether the rule matched anywhere.
  static bool sweep(Graph& graph, Rule rule);

  Graph& graph() { return graph_; }
  // These return copies, because adding a value moves the others.
  TensorType type(ValueId value) const { return graph_.type(value); }
  Shape shape(ValueId value) const { return graph_.shape(value); }
  /// Undefined unless the value is a constant.
  Tensor constant(ValueId value) const;
  /// The value of a float32 constant with one element.
  std::optional<float> scalar(ValueId value) const;
  bool has_types(std::span<const ValueId> values) const;
  bool is_typed(const Node& node) const { return has_types(node.inputs) && has_types(node.outputs); }

  /// Null for inputs and constants.
  const Node* producer(ValueId value) const;
  template <class T>
  const Node* producer(ValueId value) const {
    const Node* node = producer(value);
    return node != nullptr && node->as<T>() != nullptr ? node : nullptr;
  }
  /// Being an output of the graph counts as a use.
  bool used_once(ValueId value) const { return links_[value].uses == 1; }
  /// The nodes already passed that read a value and are still needed.
  std::vector<const Node*> earlier_readers(ValueId value) const;

  ValueId add_constant(const std::string& name, Tensor tensor);
  ValueId add_integers(const std::string& name, const Shape& values);
  /// Adds a node with one output, or just that output if the inputs are constants.
  ValueId add(const std::string& name, std::shared_ptr<const Op> op, std::vector<ValueId> inputs);
  template <class T>
  requires std::is_base_of_v<Op, T> ValueId add(const std::string& name, T op, std::vector<ValueId> inputs) {
    return add(name, std::make_shared<const T>(std::move(op)), std::move(inputs));
  }
  /// The same with several outputs.
  std::vector<ValueId> add_node(const std::string& name, std::shared_ptr<const Op> op,
                                std::vector<ValueId> inputs, std::size_t output_count);
  ValueId reshape(const std::string& name, ValueId data, const Shape& shape);
  ValueId transpose(const std::string& name, ValueId data, Shape permutation);
  /// One range for every axis.
  ValueId slice(const std::string& name, ValueId data, const std::vector<Slice::Range>& ranges);

  /// Makes the readers of `old` read `fresh`. Returns true, for a rule to return.
  bool replace(ValueId old, ValueId fresh);
  bool replace(const Node& node, ValueId fresh) { return replace(node.outputs[0], fresh); }
  /// The node's results, if all its inputs are constants. Quantised weights wait for their layer.
  std::optional<std::vector<Tensor>> evaluate(const Node& node) const;

 private:
  struct Links {
    int uses = 0;
    ValueId replacement = kNoValue;
    const Node* producer = nullptr;
    std::vector<const Node*> readers;
  };

  explicit Rewriter(Graph& graph);
  ValueId current(ValueId value) const;
  bool is_needed(const Node& node) const;
  void keep(Node node);
  void release_inputs(const Node& node);

  Graph& graph_;
  std::deque<Node> kept_;
  std::vector<Links> links_;
  std::size_t old_values_;
};

/// Drops the nodes and constants that no output needs.
void remove_dead_code(Graph& graph);

}  // namespace boxkiln::passes
