#include "graph/ops/plugin.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "graph/ops/control_flow.h"
#include "graph/plugin_invocation.h"
#include "graph/plugin_registry.h"

namespace boxkiln {
namespace {

PluginInvocation infer_shapes(const Plugin& op, Operands inputs) {
  PluginInvocation invocation(op, inputs.size());
  std::vector<DataType> elements;
  for (const Operand& input : inputs) {
    if (input.type == nullptr) fail_input("input {} is missing", elements.size());
    elements.push_back(input.type->element);
    invocation.add_input(*input.type, input.constant != nullptr ? input.constant->bytes().data() : nullptr);
  }
  const std::vector<DataType> declared = op.output_elements(elements);
  for (const DataType element : declared) invocation.add_output({element}, nullptr);
  invocation.call(invocation.definition().infer_shapes);
  if (!std::ranges::equal(invocation.outputs(), declared, {}, &TensorType::element))
    fail_input("plugin {} changed an output's type in infer_shapes: set it in infer_types", op.name);
  return invocation;
}

PluginInvocation bind(const Plugin& op, Tensors inputs, Tensors outputs) {
  PluginInvocation invocation(op, inputs.size());
  for (const Tensor& input : inputs) invocation.add_input(type_of(input), input.bytes().data());
  for (const Tensor& output : outputs) invocation.add_output(type_of(output), output.bytes().data());
  return invocation;
}

}  // namespace

bool Plugin::serves(const std::string& node_type) {
  return find_plugin_operator(node_type) != nullptr;
}

Plugin Plugin::for_node(const std::string& node_type, Attributes attributes) {
  const BoxkilnOperator& definition = *find_plugin_operator(node_type);
  Plugin op;
  op.name = definition.name;
  op.version = definition.version;
  op.attributes = std::move(attributes);
  // TensorRT's parser picks a plugin by these two, and does not pass them on.
  op.attributes.erase("plugin_version");
  op.attributes.erase("plugin_namespace");
  return op;
}

void Plugin::fields(FieldVisitor& visit) {
  visit("name", name);
  visit("version", version);
  std::vector<std::pair<std::string, Attribute>> listed(attributes.begin(), attributes.end());
  Shape kinds;
  for (const auto& [key, value] : listed) kinds.push_back(static_cast<std::int64_t>(value.index()));
  visit("attribute_kinds", kinds);
  listed.resize(kinds.size());
  for (std::size_t index = 0; index < kinds.size(); ++index) {
    auto& [key, value] = listed[index];
    const std::vector<Attribute> empty_values{Shape(), std::vector<float>(), std::string()};
    // A kind from a newer Boxkiln leaves its fields unread, which the reader reports.
    if (kinds[index] < 0 || kinds[index] >= std::ssize(empty_values)) continue;
    if (kinds[index] != value.index()) value = empty_values[kinds[index]];
    visit(text("attribute_name_{}", index), key);
    std::visit([&](auto& held) { visit(text("attribute_value_{}", index), held); }, value);
  }
  // Other threads may be reading an operator that is only being written out.
  if (attributes.empty()) attributes.insert(listed.begin(), listed.end());
}

std::vector<DataType> Plugin::output_elements(std::span<const DataType> inputs) const {
  PluginInvocation invocation(*this, inputs.size());
  const BoxkilnOperator& definition = invocation.definition();
  for (const DataType element : inputs) invocation.add_input({element}, nullptr);
  for (std::size_t index = 0; index < definition.output_count; ++index)
    invocation.add_output({inputs[0]}, nullptr);
  if (definition.infer_types != nullptr) invocation.call(definition.infer_types);
  std::vector<DataType> elements;
  for (const TensorType& type : invocation.outputs()) elements.push_back(type.element);
  return elements;
}

Inferred Plugin::infer(Operands inputs) const {
  return infer_shapes(*this, inputs).outputs();
}

std::size_t Plugin::workspace_bytes(Operands inputs) const {
  return infer_shapes(*this, inputs).workspace_bytes();
}

int Plugin::output_count() const {
  return static_cast<int>(definition_of(*this).output_count);
}

bool Plugin::has_cuda() const {
  return definition_of(*this).run_cuda != nullptr;
}

std::vector<Tensor> Plugin::evaluate(Tensors inputs) const {
  std::vector<TensorType> types(inputs.size());
  std::vector<Operand> operands(inputs.size());
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    types[index] = type_of(inputs[index]);
    if (inputs[index]) operands[index] = {&types[index], &inputs[index]};
  }
  const PluginInvocation shapes = infer_shapes(*this, operands);
  std::vector<Tensor> outputs;
  for (const TensorType& type : shapes.outputs()) outputs.emplace_back(type.element, type.shape);
  Tensor workspace(DataType::uint8, {static_cast<std::int64_t>(shapes.workspace_bytes())});
  run_cpu(inputs, outputs, workspace.bytes());
  return outputs;
}

void Plugin::run_cpu(Tensors inputs, Tensors outputs, std::span<std::byte> workspace) const {
  bind(*this, inputs, outputs).call(definition_of(*this).run_cpu, workspace);
}

void Plugin::run_cuda(Tensors inputs, Tensors outputs, std::span<std::byte> workspace, void* stream) const {
  bind(*this, inputs, outputs).call(definition_of(*this).run_cuda, workspace, stream);
}

std::vector<std::string> plugins_of(const Graph& graph) {
  std::set<std::string> names;
  for (const Node& node : graph.nodes) {
    if (const auto* op = node.as<Plugin>()) names.insert(text("{} version {}", op->name, op->version));
  }
  return {names.begin(), names.end()};
}

void require_plugins(const Graph& graph) {
  std::set<std::string> missing;
  any_node(graph, [&](const Node& node) {
    const auto* op = node.as<Plugin>();
    if (op == nullptr) return false;
    if (!Plugin::serves(op->name)) {
      missing.insert(op->name);
    } else if (op->output_count() != node.outputs.size()) {
      fail_input("{}: plugin {} now has another number of outputs: build the engine again", node.label(),
                 op->name);
    }
    return false;
  });
  if (!missing.empty())
    fail_input("it needs plugin operators that are not loaded: {}; give their libraries with --plugin",
               join(missing));
}

void check_plugin_workspaces(const Graph& graph, std::size_t most_bytes) {
  for (const Node& node : graph.nodes) {
    const auto* op = node.as<Plugin>();
    if (op == nullptr || !graph.values[node.outputs[0]].type) continue;
    if (const std::size_t bytes = op->workspace_bytes(graph.operands(node)); bytes > most_bytes) {
      fail_input("{}: plugin {} needs {} bytes of scratch memory, but --workspace allows {}", node.label(),
                 op->name, bytes, most_bytes);
    }
  }
}

}  // namespace boxkiln
