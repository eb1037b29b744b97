#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/shape.h"

// An ONNX file as plain data, before any operator is understood.
namespace boxkiln::onnx {

using Names = std::vector<std::string>;

/// ONNX's numbers.
enum AttributeType { kReal = 1, kInteger, kText, kTensor, kGraph, kReals, kIntegers };

struct ModelFile;

struct Attribute {
  /// Empty for a graph, and for the kinds that no supported operator has.
  std::variant<std::monostate, std::int64_t, float, std::string, Shape, std::vector<float>, Tensor> value;
  /// Inside a function, the name of the caller's attribute that gives the value.
  std::string parameter;
  std::shared_ptr<const ModelFile> body;  ///< If it is a graph.
};

struct NodeEntry {
  std::string name;
  std::string op;  ///< "Conv", or "domain::Op" outside the standard domain.
  Names inputs;    ///< An empty name is an input or output that was left out.
  Names outputs;
  std::map<std::string, Attribute> attributes;
};

struct FunctionEntry {
  Names inputs;
  Names outputs;
  std::map<std::string, Attribute> defaults;
  std::vector<NodeEntry> nodes;
};

struct PortEntry {
  std::string name;
  int element = 0;  ///< ONNX's number; 0 if it is not a tensor.
  std::optional<Shape> shape;
};

struct ModelFile {
  std::int64_t opset = 0;
  std::string producer;
  std::vector<NodeEntry> nodes;
  std::vector<std::pair<std::string, Tensor>> constants;
  std::vector<PortEntry> inputs;
  std::vector<PortEntry> outputs;
  std::map<std::string, FunctionEntry> functions;
  Names external_files;
  std::map<std::string, std::string> metadata;
};

ModelFile parse_model(std::string_view bytes, const std::string& source);
/// Writes no functions, and only attributes that are numbers, text, lists of integers or bodies.
std::string serialize_model(const ModelFile& model);
/// The tensors that a node reads, those that its bodies take from around them included.
Names tensors_read_by(const NodeEntry& node);
/// Replaces each call of one of the model's own functions with its body.
void inline_functions(ModelFile& model);
/// Puts each node after those that it reads from, and otherwise keeps the order. Bodies stay as they are.
void sort_nodes(std::vector<NodeEntry>& nodes);
/// Makes these tensors the outputs, and drops the sorted nodes that they do not need. A name may lack or add
/// TensorFlow's ":0".
void choose_outputs(ModelFile& model, const Names& names);

}  // namespace boxkiln::onnx
