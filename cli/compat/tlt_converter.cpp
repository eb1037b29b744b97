#include <algorithm>
#include <filesystem>

#include "../console.h"
#include "../values.h"
#include "base/fail.h"
#include "translation.h"

namespace boxkiln::cli {
namespace {

/// The ONNX releases end their names with ":0", and .etlt models do not.
std::string input_named(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find_if(
      graph.inputs, [&](const Port& port) { return port.name == name + ":0" || port.name + ":0" == name; });
  const bool exact = std::ranges::count(graph.inputs, name, &Port::name) > 0;
  return exact || found == graph.inputs.end() ? name : found->name;
}

/// NVIDIA's tlt-converter, later tao-converter.
class TltConverter final : public Translation {
  void declare_own(Arguments& arguments) override {
    arguments.positional("MODEL", model_, "The model's unencrypted ONNX release");
    arguments.option("-d", "C,H,W", "The input's size", store_in(size_));
    arguments.option("-o", "NAME,...", "The outputs", store_in(outputs_));
    arguments.option("-e", "ENGINE", "saved.engine by default", store_in(engine_));
    arguments.option("-t", "fp32|fp16|int8", "fp32 by default", store_in(precision_));
    arguments.option("-c", "FILE", "The calibration cache for int8; cal.bin by default", store_in(cache_));
    arguments.option("-p", "NAME,MIN,OPT,MAX", "An input's shapes, each like 1x3x544x960",
                     append_to(profiles_), Arguments::Values::repeated);
    arguments.option("-m", "N", "The largest batch; 16 by default", store_batch(batch_));
    arguments.option("-w", "BYTES", "The workspace; 1 GiB by default", store_in(workspace_));
    arguments.option("-i", "nchw|nhwc|nc", "The input's order; nchw by default",
                     [this](const std::string& value) { order_ = parse_input_order(value); });
    const auto needless = [&](const std::string& flag, const char* placeholder, const std::string& reason) {
      arguments.option(flag, placeholder, "No effect: " + reason,
                       [=](const std::string&) { print_notice(text("{} has no effect: {}", flag, reason)); });
    };
    needless("-k", "KEY", "the ONNX release is not encrypted");
    needless("-b", "N", "the scales come from the calibration cache");
    needless("-u", "CORE", "Boxkiln does not use the DLA");
    arguments.flag("-s", strict_, "No effect: the precision is always the one asked for");
    arguments.example("boxkiln compat tlt-converter peoplenet.onnx -d 3,544,960 -e peoplenet.engine -m 1");
  }

  ExitStatus translate() override {
    if (strict_) print_notice("-s has no effect: the precision is always the one asked for");
    Words model{model_, "--workspace", workspace_};
    for (const std::string& name : outputs_.empty() ? Words() : split(outputs_, ','))
      model = model + Words{"--output-name", name};
    const Graph graph = parse_model(model + common()).read().contents.graph;

    const Words own_batch = profiles_.empty() ? sized(graph, own_batch_of(graph)) : profile_shapes(graph);
    if (recipe_fits(parse_model(model + own_batch + common()), Recipe::load("detectnet")))
      model = model + Words{"--recipe", "detectnet"};
    model = model + precision(parse_model(model + common()));
    if (!profiles_.empty()) return build(model + own_batch, engine_);
    // Whoever names no batch most likely brings one picture at a time.
    const Words batched = batch_.empty() ? Words{"--batch", "16"} + sized(graph, "1")
                                         : Words{"--batch", batch_} + sized(graph, batch_);
    return build_with_batch(model, batched, own_batch, engine_);
  }

  Words precision(const ModelOptions& model) const {
    constexpr const char* kUsualCache = "cal.bin";
    if (precision_ != "int8") {
      if (!cache_.empty()) print_notice("-c has no effect without -t int8");
      return {"--precision", precision_};
    }
    std::error_code ignored;
    const bool takes_usual = cache_.empty() && std::filesystem::exists(kUsualCache, ignored);
    return int8_options(model, takes_usual ? kUsualCache : cache_, "-c FILE");
  }

  static std::string own_batch_of(const Graph& graph) {
    const Shape declared = graph.inputs.empty() ? Shape() : graph.inputs[0].declared.value_or(Shape());
    return std::to_string(declared.empty() ? 1 : std::max<std::int64_t>(declared[0], 1));
  }

  /// The --shape for -d, or else for the size that the model fixes.
  Words sized(const Graph& graph, const std::string& batch) const {
    Shape size;
    if (!size_.empty()) {
      size = with_subject("-d", [&] { return parse_shape(size_).shape; });
      if (size.size() != 3) fail_input("-d: expected C,H,W, got '{}'", size_);
      if (order_ == InputOrder::nhwc) size = {size[1], size[2], size[0]};
      if (order_ == InputOrder::nc) size = {element_count(size)};
    } else if (graph.inputs.size() == 1) {
      size = graph.inputs[0].declared.value_or(Shape());
      if (!size.empty()) size.erase(size.begin());
    }
    if (size.empty() || has_free_size(size)) return {};
    return {"--shape", text("{}x{}", batch, join(size, "x"))};
  }

  Words profile_shapes(const Graph& graph) const {
    if (!size_.empty() || !batch_.empty()) print_notice("-d and -m have no effect: -p gives the shapes");
    Words words;
    for (const std::string& profile : profiles_) {
      const Words parts = split(profile, ',');
      if (parts.size() != 4) fail_input("-p: expected NAME,MIN,OPT,MAX, got '{}'", profile);
      const std::string name = input_named(graph, parts[0]) + ":";
      words = words + Words{"--min-shape",   name + parts[1], "--shape",
                            name + parts[2], "--max-shape",   name + parts[3]};
    }
    return words;
  }

  std::string model_;
  std::string size_;
  std::string outputs_;
  std::string engine_ = "saved.engine";
  std::string precision_ = "fp32";
  std::string cache_;
  std::string batch_;
  std::string workspace_ = "1GiB";
  Words profiles_;
  InputOrder order_ = InputOrder::nchw;
  bool strict_ = false;
};

}  // namespace

CommandEntry tlt_converter_form() {
  return {"tlt-converter", "Build an engine from a TAO model's ONNX release",
          std::make_unique<TltConverter>()};
}

}  // namespace boxkiln::cli
