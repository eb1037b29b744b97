#include <algorithm>

#include "base/fail.h"
#include "base/files.h"
#include "formats/onnx.h"
#include "formats/onnx/elements.h"
#include "formats/onnx/node_reader.h"
#include "formats/refusals.h"
#include "graph/ops/plugin.h"

namespace boxkiln {
namespace onnx {
namespace {

constexpr std::int64_t kOldestOpset = 7;
constexpr std::int64_t kNewestOpset = 29;

Importer importer_of(const std::string& op) {
  if (Plugin::serves(op)) return import_users_operator;
  static const Importers importers = [] {
    Importers all;
    for (const auto family : {elementwise_importers, layer_importers, mmdetection_importers,
                              movement_importers, selection_importers})
      all.merge(family());
    return all;
  }();
  const auto found = importers.find(op);
  return found == importers.end() ? detection_plugin_importer(op) : found->second;
}

class GraphReader {
 public:
  explicit GraphReader(const ModelFile& model) : model_(model), draft_{model.opset} {
    for (const NodeEntry& node : model.nodes) used_.insert(node.inputs.begin(), node.inputs.end());
    for (const PortEntry& port : model.outputs) used_.insert(port.name);
    used_.erase("");
  }

  Graph read() && {
    for (const auto& [name, tensor] : model_.constants) define(name, draft_.add_constant(name, tensor));
    for (const PortEntry& port : model_.inputs)
      with_subject(text("input '{}'", port.name), [&] { add_input(port); });
    for (const NodeEntry& node : model_.nodes) add_or_refuse(node);
    if (!refused_.empty())
      fail_unsupported(
          "it uses operators that are not supported:{}\nYour own operators can be loaded with --plugin.",
          list_refusals(refused_));
    if (model_.outputs.empty()) fail_input("the model has no outputs");
    for (const PortEntry& port : model_.outputs) {
      ValueId value = find(port.name);
      if (draft_.output_forms.contains(value)) value = draft_.output_forms.at(value);
      draft_.graph.outputs.push_back({port.name, value, draft_.elements[value], port.shape});
    }
    return std::move(draft_.graph);
  }

 private:
  void define(const std::string& name, ValueId value) {
    if (!values_.emplace(name, value).second) fail_input("tensor '{}' is defined twice", name);
  }

  ValueId find(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) fail_input("nothing defines tensor '{}'", name);
    return found->second;
  }

  void add_input(const PortEntry& port) {
    // Older exporters list the weights as inputs too.
    if (values_.contains(port.name) && draft_.graph.constant(find(port.name)) != nullptr) return;
    const DataType element = computed_type(port.element);
    if (!port.shape) fail_unsupported("it does not declare how many axes it has");
    draft_.elements.push_back(element);
    define(port.name, draft_.graph.add_input(port.name, element, *port.shape));
  }

  /// Goes on after an unsupported node, so that one message can list them all.
  void add_or_refuse(const NodeEntry& node) {
    std::string reason = node.op;
    try {
      if (const Importer importer = importer_of(node.op)) return add_node(node, importer);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::unsupported) {
        reason += text(" ({})", error.what());
      } else if (refused_.empty()) {
        throw Error(error.kind(), text("node '{}' ({}): {}", node.name, node.op, error.what()));
      } else {
        reason.clear();  // The guessed type of a refused node's output may be the cause.
      }
    }
    if (!reason.empty()) refused_[reason].push_back(node.name);
    for (const std::string& name : node.outputs)
      values_.emplace(name, draft_.add_value(name, DataType::float32));
  }

  void add_node(const NodeEntry& node, Importer importer) {
    Values inputs;
    for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? kNoValue : find(name));
    if (node.outputs.empty()) fail_input("it has no outputs");
    Graph& graph = draft_.graph;
    const std::size_t old_values = graph.values.size();
    const std::size_t old_nodes = graph.nodes.size();
    NodeReader reader(draft_, node, inputs);
    const Values outputs = importer(reader);
    reader.expect_all_read();
    if (graph.nodes.size() > old_nodes) graph.nodes.back().name = node.name;
    for (std::size_t index = 0; index < node.outputs.size(); ++index) {
      const std::string& name = node.outputs[index];
      if (index >= outputs.size() && used_.contains(name))
        fail_unsupported("output {} is not supported", index);
      if (index >= outputs.size() || name.empty()) continue;
      if (outputs[index] >= old_values) graph.values[outputs[index]].name = name;
      define(name, outputs[index]);
    }
  }

  const ModelFile& model_;
  Draft draft_;
  std::map<std::string, ValueId> values_;
  std::set<std::string> used_;
  Refusals refused_;
};

OnnxModel import_model(std::string_view bytes, const std::string& source, const Names& output_names) {
  ModelFile model = parse_model(bytes, source);
  if (model.opset < kOldestOpset || model.opset > kNewestOpset) {
    fail_unsupported("it uses opset {}; export it again with one from {} to {}", model.opset, kOldestOpset,
                     kNewestOpset);
  }
  inline_functions(model);
  sort_nodes(model.nodes);
  if (!output_names.empty()) choose_outputs(model, output_names);
  return {GraphReader(model).read(), model.opset, model.producer, model.external_files, model.metadata};
}

}  // namespace
}  // namespace onnx

OnnxModel import_onnx(std::string_view bytes, const std::string& source,
                      const std::vector<std::string>& output_names) {
  return with_subject(source, [&] { return onnx::import_model(bytes, source, output_names); });
}

bool looks_like_onnx(std::string_view bytes) {
  // Every exporter starts with the format's version, a small number in field 1.
  return bytes.size() > 2 && bytes[0] == 0x08 && bytes[1] > 0 && bytes[1] < 32;
}

OnnxModel load_onnx(const std::string& path) {
  return import_onnx(read_file(path), path);
}

}  // namespace boxkiln
