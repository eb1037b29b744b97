#pragma once

#include <functional>
#include <initializer_list>
#include <set>

#include "formats/onnx/model_file.h"
#include "graph/graph.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/reduce.h"
#include "graph/ops/window.h"

namespace boxkiln::onnx {

inline constexpr std::int64_t kOldestOpset = 7;
inline constexpr std::int64_t kNewestOpset = 29;

using Values = std::vector<ValueId>;

struct Sequence;

/// The graph as it is being imported. Shapes are not known yet, but element types are.
struct Draft {
  std::int64_t opset = 0;
  std::string producer;
  Graph graph;
  std::vector<DataType> elements;  ///< Of each value.
  /// What stands for a value where it is an output of the graph.
  std::map<ValueId, ValueId> output_forms;
  /// The values that stand for sequences. No node writes or reads them.
  std::map<ValueId, std::shared_ptr<const Sequence>> sequences;
  /// Adds the nodes of a graph that an attribute holds, and gives its outputs.
  std::function<Values(const ModelFile& body, const Values& inputs)> read_body;

  ValueId add_value(const std::string& name, DataType element);
  ValueId add_constant(const std::string& name, const Tensor& tensor);
};

/// The element type of one of a node's outputs, from those of the values before it.
DataType output_element(const std::vector<DataType>& elements, const Node& node, int output);

/// Gives an operator's importer one node, notes what it reads, and adds the nodes that replace it.
class NodeReader {
 public:
  NodeReader(Draft& draft, const NodeEntry& entry, Values inputs)
      : draft_(draft), entry_(entry), inputs_(std::move(inputs)) {}

  std::int64_t opset() const { return draft_.opset; }
  Draft& draft() { return draft_; }
  const NodeEntry& entry() const { return entry_; }
  int output_count() const { return static_cast<int>(entry_.outputs.size()); }

  /// These may be sequences, which only the importers for those can use.
  ValueId input(std::size_t index);
  ValueId optional_input(std::size_t index);
  /// All of them; there is at least one.
  Values inputs();
  /// A list that was an attribute before opset `since`, and has been an input from then on. It may be absent.
  ValueId list_input(std::size_t index, const std::string& attribute, std::int64_t since);

  bool has(const std::string& name) const { return entry_.attributes.contains(name); }
  /// T is one of Attribute's alternatives.
  template <class T>
  const T& required(const std::string& name) {
    const T* value = std::get_if<T>(&take(name).value);
    if (value == nullptr) fail_type(name);
    return *value;
  }
  template <class T>
  T get(const std::string& name, const T& otherwise = {}) {
    return has(name) ? required<T>(name) : otherwise;
  }
  const ModelFile& body(const std::string& name);
  std::int64_t integer(const std::string& name, std::int64_t otherwise) { return get(name, otherwise); }
  bool flag(const std::string& name, bool otherwise = false) { return integer(name, otherwise ? 1 : 0) != 0; }
  /// The position of a text attribute among `choices`; the first is the default.
  int choice(const std::string& name, std::initializer_list<std::string_view> choices);
  /// For an attribute that cannot change the result.
  void ignore(const std::string& name) { read_.insert(name); }

  DataType element(ValueId value) const { return draft_.elements[value]; }
  const Tensor* known(ValueId value) const { return draft_.graph.constant(value); }

  ValueId constant(const Tensor& tensor) { return draft_.add_constant(fresh_name(), tensor); }
  ValueId list(const Shape& integers);
  ValueId scalar(double value, DataType element = DataType::float32);
  Values add_node(std::shared_ptr<const Op> op, Values inputs, int outputs);
  template <class T>
  ValueId add(T op, Values inputs) {
    std::shared_ptr<const Op> shared = std::make_shared<const T>(std::move(op));
    return add_node(std::move(shared), std::move(inputs), 1)[0];
  }
  ValueId apply(Function function, Values inputs, float alpha = 0, float beta = 0);
  /// The sizes of axes [start, end).
  ValueId sizes(ValueId value, std::int64_t start = 0, std::int64_t end = INT64_MAX);
  /// Joins lists.
  ValueId joined(Values lists);
  /// A 0 in the shape is a size.
  ValueId reshape(ValueId value, ValueId shape);
  ValueId transpose(ValueId value, Shape permutation);
  /// The value itself if it has that type.
  ValueId cast(ValueId value, DataType to);
  /// A list of one size.
  ValueId size_along(ValueId value, std::int64_t axis);
  /// 0, 1 and so on, up to one less than `count`.
  ValueId positions(ValueId count);
  /// Reshapes a list, or a lone number, so that it broadcasts along an axis of `data`.
  ValueId along(ValueId items, ValueId data, std::int64_t axis);
  ValueId gather(ValueId value, ValueId indices, std::int64_t axis = 0);
  /// `start` and `end` are lists of one.
  ValueId slice(ValueId value, std::int64_t axis, ValueId start, ValueId end);
  ValueId reversed(ValueId value, std::int64_t axis);
  /// Over all axes if there are none.
  ValueId reduce(Reduce::Mode mode, ValueId value, ValueId axes = kNoValue, bool keep_dims = true);
  /// If `value` is an output of the graph, `form` goes out in its place.
  void output_as(ValueId value, ValueId form) { draft_.output_forms[value] = form; }

  /// Throws if an attribute or an input has not been read.
  void expect_all_read() const;

 private:
  const Attribute& take(const std::string& name);
  [[noreturn]] static void fail_type(const std::string& name);
  std::string fresh_name();

  Draft& draft_;
  const NodeEntry& entry_;
  Values inputs_;
  std::size_t inputs_read_ = 0;
  std::set<std::string> read_;
  int names_made_ = 0;
};

/// Gives the node's outputs. It may give fewer than the node has, as long as nothing uses the others.
using Importer = Values (*)(NodeReader& node);

struct Support {
  template <class Import>
  Support(Import import, std::string_view limits = {}) : import(import), limits(limits) {}

  Importer import;
  /// For docs/operators.md: what it refuses or does otherwise than a user may expect.
  std::string_view limits;
};
using Importers = std::map<std::string, Support, std::less<>>;

const Importers& all_importers();
Importers attention_importers();
Importers control_flow_importers();
Importers elementwise_importers();
Importers grid_importers();
Importers layer_importers();
Importers mmdetection_importers();
Importers movement_importers();
Importers pool_importers();
Importers quantization_importers();
Importers selection_importers();
Importers sequence_importers();
Window read_window(NodeReader& node);
/// Null unless `op` is one of TensorRT's detection plugins.
Importer detection_plugin_importer(std::string_view op);
Values import_einsum(NodeReader& node);
/// For a node that a loaded plugin serves.
Values import_users_operator(NodeReader& node);
/// The NonMaxSuppression that mmcv makes for TensorRT, with attributes for settings.
Values import_padded_nms(NodeReader& node);

/// For an operator with no attributes, whose inputs are ours.
template <class T>
Values import_plain(NodeReader& node) {
  return {node.add(T(), node.inputs())};
}

/// The same, with an axis.
template <class T>
Values import_with_axis(NodeReader& node) {
  T op;
  op.axis = node.integer("axis", op.axis);
  return {node.add(op, node.inputs())};
}

}  // namespace boxkiln::onnx
