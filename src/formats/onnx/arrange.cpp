#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.h"
#include "formats/onnx/model_file.h"

namespace boxkiln::onnx {
namespace {

/// Puts the nodes of a function in the caller's names.
struct Instance {
  void rename(std::string& name) const {
    const std::size_t input = std::ranges::find(function.inputs, name) - function.inputs.begin();
    const std::size_t output = std::ranges::find(function.outputs, name) - function.outputs.begin();
    if (input < function.inputs.size()) {
      name = input < call.inputs.size() ? call.inputs[input] : "";
    } else if (output < std::min(function.outputs.size(), call.outputs.size()) &&
               !call.outputs[output].empty()) {
      name = call.outputs[output];
    } else if (!name.empty()) {
      name = scope + name;
    }
  }

  ModelFile of(ModelFile body) const {
    for (PortEntry& port : body.inputs) rename(port.name);
    for (PortEntry& port : body.outputs) rename(port.name);
    for (auto& constant : body.constants) rename(constant.first);
    for (NodeEntry& node : body.nodes) node = of(std::move(node));
    return body;
  }

  NodeEntry of(NodeEntry node) const {
    for (std::string& name : node.inputs) rename(name);
    for (std::string& name : node.outputs) rename(name);
    node.name = call.name + "/" + node.name;
    for (auto& [name, attribute] : node.attributes) {
      if (attribute.body) attribute.body = std::make_shared<const ModelFile>(of(*attribute.body));
      const auto& given = call.attributes.contains(attribute.parameter) ? call.attributes : function.defaults;
      if (const auto found = given.find(attribute.parameter); found != given.end()) attribute = found->second;
    }
    std::erase_if(node.attributes, [](const auto& entry) { return !entry.second.parameter.empty(); });
    return node;
  }

  const FunctionEntry& function;
  const NodeEntry& call;
  std::string scope;
};

void expand(const ModelFile& model, NodeEntry node, int depth, int& calls, std::vector<NodeEntry>& nodes) {
  constexpr int kDeepest = 64;
  constexpr int kMostNodes = 1 << 20;
  const auto found = model.functions.find(node.op);
  if (found == model.functions.end()) {
    for (auto& [name, attribute] : node.attributes) {
      if (!attribute.body) continue;
      const auto body = std::make_shared<ModelFile>(*attribute.body);
      for (NodeEntry& inner : std::exchange(body->nodes, {}))
        expand(model, std::move(inner), depth + 1, calls, body->nodes);
      attribute.body = body;
    }
    nodes.push_back(std::move(node));
    return;
  }
  if (depth > kDeepest || ++calls + nodes.size() > kMostNodes)
    fail_input("function '{}' expands without end", node.op);
  const Instance instance{found->second, node, text("{}#{}/", node.op, calls)};
  for (const NodeEntry& inner : found->second.nodes)
    expand(model, instance.of(inner), depth + 1, calls, nodes);
}

Names outer_tensors_of(const ModelFile& body) {
  std::set<std::string> names;
  for (const PortEntry& port : body.outputs) names.insert(port.name);
  for (const NodeEntry& node : body.nodes) {
    for (const std::string& name : tensors_read_by(node)) names.insert(name);
  }
  for (const PortEntry& port : body.inputs) names.erase(port.name);
  for (const auto& constant : body.constants) names.erase(constant.first);
  for (const NodeEntry& node : body.nodes) {
    for (const std::string& name : node.outputs) names.erase(name);
  }
  return {names.begin(), names.end()};
}

PortEntry output_named(const ModelFile& model, const std::string& name) {
  const std::string other = name.ends_with(":0") ? name.substr(0, name.size() - 2) : name + ":0";
  for (const std::string& spelling : {name, other}) {
    const auto declared = std::ranges::find(model.outputs, spelling, &PortEntry::name);
    if (declared != model.outputs.end()) return *declared;
    const auto writes_it = [&](const NodeEntry& node) {
      return std::ranges::count(node.outputs, spelling) > 0;
    };
    if (!spelling.empty() && std::ranges::any_of(model.nodes, writes_it)) return {spelling};
  }
  Names known;
  for (const PortEntry& port : model.outputs) known.push_back(port.name);
  fail_input("it has no output or tensor '{}'; its outputs are '{}'", name, join(known, "', '"));
}

}  // namespace

Names tensors_read_by(const NodeEntry& node) {
  Names names = node.inputs;
  for (const auto& [name, attribute] : node.attributes) {
    if (attribute.body) std::ranges::copy(outer_tensors_of(*attribute.body), std::back_inserter(names));
  }
  return names;
}

void inline_functions(ModelFile& model) {
  std::vector<NodeEntry> nodes;
  int calls = 0;
  for (const NodeEntry& node : model.nodes) expand(model, node, 0, calls, nodes);
  model.nodes = std::move(nodes);
}

void sort_nodes(std::vector<NodeEntry>& nodes) {
  std::map<std::string, std::size_t> producers;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].outputs) producers.emplace(name, index);
  }
  producers.erase("");
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::vector<int> waiting(nodes.size());
  std::set<std::size_t> ready;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : tensors_read_by(nodes[index])) {
      if (!producers.contains(name)) continue;
      readers[producers[name]].push_back(index);
      ++waiting[index];
    }
    if (waiting[index] == 0) ready.insert(index);
  }
  std::vector<NodeEntry> sorted;
  while (!ready.empty()) {
    const std::size_t index = ready.extract(ready.begin()).value();
    sorted.push_back(std::move(nodes[index]));
    for (const std::size_t reader : readers[index]) {
      if (--waiting[reader] == 0) ready.insert(reader);
    }
  }
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (waiting[index] > 0) fail_input("node '{}' depends on a cycle of nodes", nodes[index].name);
  }
  nodes = std::move(sorted);
}

void choose_outputs(ModelFile& model, const Names& names) {
  std::vector<PortEntry> outputs;
  std::set<std::string> needed;
  for (const std::string& name : names) {
    PortEntry port = output_named(model, name);
    if (needed.insert(port.name).second) outputs.push_back(std::move(port));
  }
  std::vector<NodeEntry> kept;
  for (auto node = model.nodes.rbegin(); node != model.nodes.rend(); ++node) {
    const auto is_needed = [&](const std::string& name) { return !name.empty() && needed.contains(name); };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const std::string& name : tensors_read_by(*node)) needed.insert(name);
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  model.nodes = std::move(kept);
  model.outputs = std::move(outputs);
  std::erase_if(model.constants, [&](const auto& constant) {
    return !needed.contains(constant.first) &&
           std::ranges::count(model.inputs, constant.first, &PortEntry::name) == 0;
  });
}

}  // namespace boxkiln::onnx
