#include "check/verify.h"

#include "base/fail.h"
#include "build/verified_sources.h"
#include "check/verify_json.h"
#include "console.h"
#include "describe.h"
#include "engine/engine_state.h"
#include "json.h"
#include "media/codecs.h"
#include "model_options.h"
#include "show.h"
#include "values.h"

namespace boxkiln::cli {
namespace {

Arguments::Take set_tolerance(std::optional<double>& target) {
  return [&target](const std::string& value) {
    target = parse_number(value);
    if (*target < 0) fail_input("a tolerance cannot be negative");
  };
}

std::string describe_reference(const ReferenceSource& model, const VerifyReport& report) {
  const std::string runtime =
      text("reference: ONNX Runtime {}, optimisations off, on", report.reference_version);
  if (!model.plugin.empty()) return text("{} {} with the plugin {}", runtime, model.path, model.plugin);
  if (report.reason_to_convert.empty()) return text("{} {}", runtime, model.path);
  return text("{} {} converted to standard ONNX, which shares Boxkiln's importer\nconverted because {}",
              runtime, model.path, report.reason_to_convert);
}

std::string source_of(const VerifiedInput& input) {
  return input.source.empty() ? "a generated picture" : input.source;
}

void print_input(const VerifiedInput& input) {
  print(source_of(input) + ":");
  Table tensors;
  for (const TensorComparison& tensor : input.tensors) {
    if (tensor.not_judged) {
      tensors.push_back({"not judged", tensor.name, to_string(tensor.shape), "", tensor.note});
      continue;
    }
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
    model_.load_plugins();
    auto [reference, source] =
        read_for_verifying(model_.locate(model_.model()), engine_.empty() ? "" : model_.locate(engine_),
                           model_.load(), [&] { return model_.read(); });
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
      if (!report.int8_measure.empty()) print("measure for INT8: " + report.int8_measure);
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
