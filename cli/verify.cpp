#include "check/verify.h"

#include <array>
#include <filesystem>

#include "base/fail.h"
#include "base/files.h"
#include "console.h"
#include "describe.h"
#include "engine/engine_state.h"
#include "formats/onnx.h"
#include "formats/uff.h"
#include "json.h"
#include "media/codecs.h"
#include "model_options.h"
#include "show.h"
#include "values.h"

namespace boxkiln::cli {
namespace {

namespace fs = std::filesystem;

const char* verdict_of(const BoxComparison& box) {
  constexpr std::array kNames{"same", "near threshold", "near tie", "different"};
  return kNames.at(static_cast<std::size_t>(box.verdict));
}

Arguments::Take set_tolerance(std::optional<double>& target) {
  return [&target](const std::string& value) {
    target = parse_number(value);
    if (*target < 0) fail_input("a tolerance cannot be negative");
  };
}

/// Empty unless the file is the engine's model. It is imported with the engine's own inputs and outputs.
std::optional<ReferenceSource> reference_for(const ModelSource& engine, const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return {};
  const std::string bytes = read_file(path);
  bool same = hash_of(bytes) == engine.contents.source_hash;
  // External weights count in the hash too.
  if (!same && looks_like_onnx(bytes) && !looks_like_uff(bytes))
    same = read_source(path, {}).contents.source_hash == engine.contents.source_hash;
  if (!same) return {};
  return ReferenceSource{path, looks_like_uff(bytes), engine.contents.graph};
}

/// The model that an engine was built from: where it was then, or beside the engine.
ReferenceSource find_model_of(const ModelSource& engine) {
  const fs::path was = engine.contents.source_path;
  for (const fs::path& path : {fs::path(engine.files[0]).parent_path() / was.filename(), was}) {
    if (auto found = reference_for(engine, path)) return std::move(*found);
  }
  fail_input("{0}: its model, {1}, has moved or changed; use `boxkiln verify MODEL --engine {0}`",
             engine.name, was.string());
}

void check_same_ports(const ModelSource& model, const ModelSource& engine) {
  const auto ports = [](const ModelSource& source) {
    const Graph& graph = source.contents.graph;
    return text("({}) -> ({})", join(names_of(graph.inputs)), join(names_of(graph.outputs)));
  };
  if (ports(model) != ports(engine)) {
    fail_input("{}: it is not an engine for {}: it computes {}, not {}", engine.name, model.name,
               ports(engine), ports(model));
  }
}

Json tensor_json(const TensorComparison& tensor) {
  return {{"name", tensor.name},
          {"shape", tensor.shape},
          {"passed", tensor.passed},
          {"empty", tensor.empty},
          {"largest_error", tensor.largest_error},
          {"largest_value", tensor.largest_value},
          {"share_of_tolerance", tensor.worst_share},
          {"note", tensor.note}};
}

Json layer_json(const LayerComparison& layer) {
  Json json{{"node", layer.origin.node}, {"op", layer.origin.op}};
  json.update(tensor_json(layer.tensor));
  return json;
}

Json layers_json(const LayerReport& layers, std::size_t input) {
  Json json{{"input", input},
            {"first_difference", layers.first ? layer_json(*layers.first) : Json()},
            {"only_when_fused", layers.only_when_fused},
            {"choices", Json::array()},
            {"drifting", layers.drifting.size()},
            {"compared", Json::array()}};
  for (const LayerComparison& layer : layers.choices) json["choices"].push_back(layer_json(layer));
  for (const LayerComparison& layer : layers.compared) json["compared"].push_back(layer_json(layer));
  return json;
}

Json input_json(const VerifiedInput& input) {
  Json json{{"source", input.source.empty() ? Json() : Json(input.source)},
            {"tensors", Json::array()},
            {"boxes", Json::array()}};
  for (const TensorComparison& tensor : input.tensors) json["tensors"].push_back(tensor_json(tensor));
  for (const BoxComparison& box : input.boxes) {
    json["boxes"].push_back({{"verdict", verdict_of(box)},
                             {"reference", box.reference ? to_json(*box.reference) : Json()},
                             {"engine", box.engine ? to_json(*box.engine) : Json()}});
  }
  return json;
}

std::string describe_reference(const ReferenceSource& model, const VerifyReport& report) {
  const std::string runtime =
      text("reference: ONNX Runtime {}, optimisations off, on", report.reference_version);
  if (!model.plugin.empty()) return text("{} {} with the plugin {}", runtime, model.path, model.plugin);
  if (report.reason_to_convert.empty()) return text("{} {}", runtime, model.path);
  return text("{} {} converted to standard ONNX, which shares Boxkiln's importer\nconverted because {}",
              runtime, model.path, report.reason_to_convert);
}

Json report_json(const Engine& engine, const ReferenceSource& model, const VerifyReport& report) {
  Json json{{"passed", report.passed},
            {"conclusion", report.conclusion},
            {"reference", "ONNX Runtime"},
            {"reference_version", report.reference_version},
            {"reference_converted", !report.reason_to_convert.empty()},
            {"reference_plugin", model.plugin.empty() ? Json() : Json(model.plugin)},
            {"device", engine.device()},
            {"precision", name_of(engine.state().running_precision())},
            {"tensors_decide", report.tensors_decide},
            {"detections_checked", report.detections_checked}};
  for (const VerifiedInput& input : report.inputs) json["inputs"].push_back(input_json(input));
  if (report.layers) json["layers"] = layers_json(*report.layers, report.layers_input);
  return json;
}

std::string source_of(const VerifiedInput& input) {
  return input.source.empty() ? "a generated picture" : input.source;
}

void print_input(const VerifiedInput& input) {
  print(source_of(input) + ":");
  Table tensors;
  for (const TensorComparison& tensor : input.tensors) {
    const char* verdict = !tensor.passed ? "differs" : tensor.empty ? "empty" : "agrees";
    tensors.push_back({verdict, tensor.name, to_string(tensor.shape),
                       text("largest error {:.2g}, {:.1f}% of the tolerance", tensor.largest_error,
                            100 * tensor.worst_share),
                       tensor.note});
  }
  print_table(tensors);
  if (input.boxes.empty()) return;
  Table boxes{{"box", "reference", "engine"}};
  for (const BoxComparison& box : input.boxes) {
    boxes.push_back({verdict_of(box), box.reference ? describe(*box.reference) : "-",
                     box.engine ? describe(*box.engine) : "-"});
  }
  print_table(boxes);
}

std::string describe_layer(const LayerComparison& layer) {
  return text("node '{}' ({}), tensor '{}' {}", layer.origin.node, layer.origin.op, layer.tensor.name,
              to_string(layer.tensor.shape));
}

void print_layers(const VerifyReport& report) {
  constexpr std::size_t kMostChoices = 5;
  const LayerReport& layers = *report.layers;
  print(text("layers, on {}: {} tensors compared", source_of(report.inputs[report.layers_input]),
             layers.compared.size()));
  for (std::size_t index = 0; index < std::min(layers.choices.size(), kMostChoices); ++index) {
    print(text("  chooses otherwise, from inputs that agree: {}: {}", describe_layer(layers.choices[index]),
               layers.choices[index].tensor.note));
  }
  if (layers.choices.size() > kMostChoices)
    print(text("  and so do {} more", layers.choices.size() - kMostChoices));
  if (!layers.drifting.empty()) {
    print(text("  {} outside the tolerance by errors that their inputs had, from {}", layers.drifting.size(),
               describe_layer(layers.drifting[0])));
  }
  if (!layers.first) {
    print(text("  all {}agree{}", layers.choices.empty() && layers.drifting.empty() ? "" : "others ",
               layers.choices.empty() ? "" : ", given the reference's choices"));
    if (!report.passed && layers.choices.empty())
      print("  no node is at fault: try --ignore-plans and --tactics own, and check the recipe");
    return;
  }
  const TensorComparison& tensor = layers.first->tensor;
  print("  first difference: " + describe_layer(*layers.first));
  print(text("  largest error {:.3g}, in values up to {:.3g}; {}", tensor.largest_error, tensor.largest_value,
             tensor.note));
  if (layers.only_when_fused) print("  it differs only when it is fused with the nodes before it");
}

class Verify final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.option("--engine", "ENGINE", "The engine to check; by default one is built from MODEL",
                     store_in(engine_));
    arguments.option("--image", "FILE...", "Compare boxes too, on these pictures; this takes a recipe",
                     append_to(options_.images), Arguments::Values::list);
    arguments.option("--rtol", "R", "The share of each value that it may differ by; 1e-3 in fp32",
                     set_tolerance(options_.rtol));
    arguments.option("--atol", "A",
                     "What it may differ by besides; in fp32, 2e-4 of the tensor's largest magnitude or of 1",
                     set_tolerance(options_.atol));
    arguments.option("--ort-plugin", "LIBRARY",
                     "Custom operators for ONNX Runtime; without it, they are converted to standard ones",
                     store_in(ort_plugin_));
    arguments.option("-o,--output", "PICTURE", "Draw both sets of boxes side by side", store_in(output_));
    arguments.flag("--show", show_, "Draw them to a picture file, and open it if there is a display");
    arguments.flag("--layers", options_.layers, "Find the first tensor inside the model that differs");
    arguments.flag("--json", json_, "Print JSON");
    model_.declare_options(arguments);
    arguments.example("boxkiln verify yolox_nano.onnx --engine yolox.engine --image bus.jpg -o both.png");
  }

  ExitStatus run() override {
    for (std::string& image : options_.images) image = model_.locate(image);
    check_output();
    auto [reference, source] = read_both();
    if (!ort_plugin_.empty()) reference.plugin = model_.locate(ort_plugin_);
    const Engine engine =
        options_.images.empty() ? model_.open(std::move(source)) : model_.open_detector(std::move(source));
    const VerifyReport report = verify_engine(reference, engine, options_);
    if (options_.draw) write_image(output_, report.picture);
    if (show_) show_picture(output_);
    if (json_) {
      print_json(report_json(engine, reference, report));
    } else {
      print(describe_reference(reference, report));
      print(text("engine: {} on {}", name_of(engine.state().running_precision()), describe_device(engine)));
      for (const VerifiedInput& input : report.inputs) print_input(input);
      if (report.layers) print_layers(report);
      print(text("{}: {}", report.passed ? "PASSED" : "FAILED", report.conclusion));
    }
    return report.passed ? kSuccess : kCheckFailed;
  }

 private:
  void check_output() {
    if (show_ && options_.images.empty()) fail_input("--show: there are boxes to draw only with --image");
    if (show_ && output_.empty()) output_ = paths_to_show({options_.images[0]}, "verify")[0];
    options_.draw = !output_.empty();
    if (!options_.draw) return;
    if (options_.images.empty()) fail_input("{}: there are boxes to draw only with --image", output_);
    check_image_name(output_);
    refuse_overwriting(output_, options_.images);
  }

  /// The reference, and what the engine is made from.
  std::pair<ReferenceSource, ModelSource> read_both() const {
    std::optional<ModelSource> engine;
    if (!engine_.empty()) {
      engine = read_source(model_.locate(engine_), model_.load());
      if (auto own = reference_for(*engine, model_.locate(model_.model())))
        return {std::move(*own), std::move(*engine)};
    }
    ModelSource model = model_.read();
    ReferenceSource reference = model.is_engine
                                    ? find_model_of(model)
                                    : ReferenceSource{model.files[0], model.is_uff, model.contents.graph};
    if (!engine) return {std::move(reference), std::move(model)};
    check_same_ports(model, *engine);
    if (engine->contents.source_hash != model.contents.source_hash)
      print_notice(text("{} was not built from {}", engine_, model.name));
    return {std::move(reference), std::move(*engine)};
  }

  ModelOptions model_;
  VerifyOptions options_;
  std::string engine_;
  std::string ort_plugin_;
  std::string output_;
  bool json_ = false;
  bool show_ = false;
};

}  // namespace

CommandEntry verify_command() {
  return {"verify", "Check an engine against ONNX Runtime", std::make_unique<Verify>()};
}

}  // namespace boxkiln::cli
