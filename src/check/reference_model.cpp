#include "check/reference_model.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/files.h"
#include "check/conversion.h"
#include "engine/engine_state.h"
#include "formats/onnx/elements.h"
#include "formats/onnx/model_file.h"
#include "graph/ops/plugin.h"
#include "passes/passes.h"

namespace boxkiln {
namespace {

bool uses_half(const onnx::ModelFile& file) {
  const auto is_half = [](std::int64_t element) {
    return element == onnx::kFloat16 || element == onnx::kBfloat16;
  };
  const auto casts_to_half = [&](const onnx::NodeEntry& node) {
    const auto to = node.attributes.find("to");
    const auto* element =
        to == node.attributes.end() ? nullptr : std::get_if<std::int64_t>(&to->second.value);
    return node.op == "Cast" && element != nullptr && is_half(*element);
  };
  return std::ranges::any_of(file.inputs, is_half, &onnx::PortEntry::element) ||
         std::ranges::any_of(file.nodes, casts_to_half);
}

bool lacks_vnni() {
#ifdef __x86_64__
  // Not every compiler's __builtin_cpu_supports knows AVX-VNNI.
  std::array<unsigned, 4> words{};
  __get_cpuid_count(7, 1, words.data(), &words[1], &words[2], &words[3]);
  return __builtin_cpu_supports("avx512vnni") == 0 && (words[0] & bit_AVXVNNI) == 0;
#else
  return false;
#endif
}

/// Without VNNI, ONNX Runtime's integer layers add pairs of products in 16 bits, which signed weights
/// overflow.
bool would_saturate(const onnx::ModelFile& file, const Graph& graph) {
  const auto is_integer_layer = [](const onnx::NodeEntry& node) {
    return node.op == "QLinearConv" || node.op == "QLinearMatMul" || node.op == "QGemm";
  };
  const auto is_signed_weights = [](const Value& value) {
    return value.constant && value.constant.type() == DataType::int8 && value.constant.shape().size() > 1;
  };
  return lacks_vnni() && std::ranges::any_of(file.nodes, is_integer_layer) &&
         std::ranges::any_of(graph.values, is_signed_weights);
}

OnnxBytes converted(const ReferenceSource& source, std::span<const Shape> shapes) {
  try {
    return {convert_for_shapes(source.graph, shapes)};
  } catch (const Error& error) {
    const std::vector<std::string> plugins = plugins_of(source.graph);
    if (error.kind() != ErrorKind::unsupported || plugins.empty() || source.is_uff) throw;
    fail_unsupported("{}; give ONNX Runtime its own {} with --ort-plugin", error.what(), join(plugins));
  }
}

}  // namespace

ReferenceModel::ReferenceModel(const ReferenceSource& source) : source_(source) {
  if (source.is_uff) {
    if (!source.plugin.empty())
      fail_input("{}: ONNX Runtime cannot read UFF, even with --ort-plugin", source.path);
    reason_to_convert_ = "it is UFF";
    return;
  }
  try {
    model_ = std::make_unique<OnnxRuntimeModel>(source.path, source.plugin);
    const std::vector<std::string> outputs = model_->output_names();
    for (const Port& port : source.graph.outputs) {
      if (std::ranges::count(outputs, port.name) == 0)
        fail_input("'{}' is not among the model's own outputs", port.name);
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system || !source.plugin.empty())
      throw Error(error.kind(), text("{}: {}", source.path, error.what()));
    model_.reset();
    reason_to_convert_ = error.what();
    return;
  }
  const onnx::ModelFile file = onnx::parse_model(read_file(source.path), source.path);
  if (source.plugin.empty() && would_saturate(file, source.graph)) {
    model_.reset();
    reason_to_convert_ = "ONNX Runtime's 8-bit layers can saturate on a processor without VNNI";
    return;
  }
  rounds_to_half_ = uses_half(file);
  for (const onnx::NodeEntry& node : file.nodes) {
    for (const std::string& name : node.outputs)
      origins_[name] = {node.name.empty() ? name : node.name, node.op};
  }
}

std::vector<Tensor> ReferenceModel::run(Tensors inputs) {
  return with_subject(source_.path, [&] {
    const std::vector<Shape> shapes = shapes_of(inputs);
    if (!reason_to_convert_.empty() && (!model_ || shapes != converted_for_)) {
      model_ = std::make_unique<OnnxRuntimeModel>(converted(source_, shapes));
      converted_for_ = shapes;
    }
    return model_->run(names_of(source_.graph.inputs), inputs, names_of(source_.graph.outputs));
  });
}

TensorOrigins ReferenceModel::inner_tensors(std::span<const Shape> shapes) const {
  if (reason_to_convert_.empty()) return origins_;
  TensorOrigins origins;
  // A conversion must declare each output's type, which is known only where its shape is.
  const Graph plain = decompose(source_.graph, shapes);
  for (const Node& node : plain.nodes) {
    for (const ValueId value : node.outputs) {
      if (value != kNoValue && plain.values[value].type)
        origins[plain.values[value].name] = {node.name, std::string(node.op->kind())};
    }
  }
  return origins;
}

std::vector<Tensor> ReferenceModel::run_to(Tensors inputs, const std::vector<std::string>& names) const {
  return with_subject(source_.path, [&] {
    const std::vector<std::string> input_names = names_of(source_.graph.inputs);
    if (reason_to_convert_.empty()) {
      std::vector<std::string> inner = names;
      for (const std::string& output : model_->output_names()) std::erase(inner, output);
      return OnnxRuntimeModel(source_.path, source_.plugin, inner).run(input_names, inputs, names);
    }
    Graph plain = decompose(source_.graph, shapes_of(inputs));
    std::map<std::string, ValueId> values;
    for (const Node& node : plain.nodes) {
      for (const ValueId value : node.outputs) {
        if (value != kNoValue) values[plain.values[value].name] = value;
      }
    }
    plain.outputs.clear();
    for (const std::string& name : names) plain.add_output(name, values.at(name));
    return OnnxRuntimeModel(OnnxBytes{convert_for_shapes(plain, shapes_of(inputs))})
        .run(input_names, inputs, names);
  });
}

}  // namespace boxkiln
