#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"

namespace boxkiln {

using ValueId = int;
/// Stands for an optional input or output that was left out.
inline constexpr ValueId kNoValue = -1;

struct Value {
  std::string name;
  /// Known for constants, and after shapes are bound for all that does not depend on data.
  std::optional<TensorType> type;
  Tensor constant;
};

struct Node {
  std::string name;
  std::shared_ptr<const Op> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op.get());
  }
  ValueId input(std::size_t index) const { return index < inputs.size() ? inputs[index] : kNoValue; }
  /// "node 'conv1' (Conv)", for messages.
  std::string label() const;
};

/// An input or output of a graph, as the model declares it. A free size is -1; an output's shape is a hint.
struct Port {
  std::string name;
  ValueId value = kNoValue;
  DataType element = DataType::float32;
  std::optional<Shape> declared;
  /// Of an output that is computed in float32, but that the model declares as float16 or float64.
  std::optional<DataType> declared_element;
};

/// Nodes stand in an order in which they can run. Copies share operators and constants.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  ValueId add_value(std::string name, std::optional<TensorType> type = {});
  ValueId add_constant(std::string name, Tensor tensor);
  /// The value has a type if no size is free.
  ValueId add_input(const std::string& name, DataType element, const Shape& shape);
  void add_output(std::string name, ValueId value);
  /// Appends a node and returns its new outputs, typed if its inputs are.
  std::vector<ValueId> add_node(const std::string& name, std::shared_ptr<const Op> op,
                                std::vector<ValueId> node_inputs, int output_count);
  template <class T>
  ValueId add(const std::string& name, T op, std::vector<ValueId> node_inputs) {
    std::shared_ptr<const Op> shared = std::make_shared<const T>(std::move(op));
    return add_node(name, std::move(shared), std::move(node_inputs), 1)[0];
  }

  /// Throws if the type is not known.
  const TensorType& type(ValueId value) const;
  const Shape& shape(ValueId value) const { return type(value).shape; }
  /// Null unless the value is a constant.
  const Tensor* constant(ValueId value) const;
  /// Points into `values`. Every input that is present must have a type.
  std::vector<Operand> operands(const Node& node) const;
  /// Types the node's outputs if its inputs allow, and says whether they did.
  bool infer(const Node& node);
  bool is_output(ValueId value) const;
};

/// Which node writes each value and which read it, as indices into Graph::nodes.
struct Uses {
  explicit Uses(const Graph& graph);

  std::vector<int> producer;  ///< -1 for inputs and constants.
  std::vector<std::vector<int>> consumers;
};

}  // namespace boxkiln
