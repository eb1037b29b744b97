#include "translation.h"

#include <algorithm>
#include <cctype>

#include "../console.h"
#include "../values.h"
#include "backend/modules.h"
#include "detect/network.h"
#include "graph/ops/linear_quantization.h"
#include "recipe/decoder.h"

namespace boxkiln::cli {
namespace {

class ModelReader final : public Command {
 public:
  explicit ModelReader(ModelOptions& model) : model_(model) {}
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    model_.declare_options(arguments);
  }
  ExitStatus run() override { return kSuccess; }

 private:
  ModelOptions& model_;
};

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_./:,=+@").find(letter) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  return text("'{}'", join(split(word, '\''), "'\\''"));
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string as_typed(const Words& words) {
  Words typed;
  for (const std::string& word : words) typed.push_back(shell_word(word));
  return join(typed, " ");
}

void print_equivalent(const Words& native) {
  print_notice("the native command is: boxkiln " + as_typed(native));
}

ExitStatus run_native(const Words& native) {
  print_equivalent(native);
  return run_command_line(native);
}

ModelOptions parse_model(const Words& words) {
  ModelOptions model;
  std::vector<CommandEntry> reader;
  reader.push_back({"build", "", std::make_unique<ModelReader>(model)});
  parse_command_line(Words{"build"} + words, reader);
  return model;
}

bool recipe_fits(const ModelOptions& model, const Recipe& recipe) {
  ModelSource source = model.read();
  BuildOptions build = model.build_for(source);
  // The shapes' faults are for the native command to report.
  build.batch.reset();
  try {
    const Engine engine = make_engine(std::move(source), build, {.device = model.load().device});
    const NetworkFeed feed = feed_for(engine.state(), recipe);
    const Canvas canvas = feed.canvas_for({.width = 640, .height = 640});
    Graph graph = typed_network(engine.state(), feed.shapes(canvas, feed.least_batch()));
    const Decoder decoder(graph, spec_of(recipe), canvas, feed.least_batch());
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::system) throw;
    return false;
  }
}

bool has_own_scales(const ModelOptions& model) {
  const EngineContents contents = model.read().contents;
  return contents.settings.precision == Precision::int8 || carries_scales(contents.graph);
}

Words int8_options(const ModelOptions& model, const std::string& cache, std::string_view cache_flag) {
  if (has_own_scales(model)) {
    if (!cache.empty()) print_notice(text("{} is not used: the model has scales of its own", cache));
    return {"--precision", "int8"};
  }
  if (cache.empty()) {
    fail_input(
        "{}: int8 needs scales, and it has none; give a calibration cache with {}, or use `boxkiln build "
        "--precision int8 --calibrate DIR`",
        model.read().name, cache_flag);
  }
  return {"--precision", "int8", "--calibration-cache", cache};
}

Arguments::Take store_precision_bits(std::string& precision) {
  return [&precision](const std::string& value) {
    if (value != "32" && value != "16") fail_input("expected 32 or 16, got '{}'", value);
    precision = "fp" + value;
  };
}

Arguments::Take store_batch(std::string& batch) {
  return [&batch](const std::string& value) { batch = std::to_string(parse_count(value, kMostBatch)); };
}

void Translation::declare(Arguments& arguments) {
  declare_own(arguments);
  arguments.group("AS IN THE NATIVE COMMANDS");
  const auto pass_on = [&](const std::string& name, const char* placeholder, const char* help,
                           Arguments::Values values) {
    const auto take = [this, name](const std::string& value) {
      common_ = common_ + Words{name, value};
      chose_device_ = chose_device_ || (name == "--device" && value != "auto");
    };
    arguments.option(name, placeholder, help, take, values);
  };
  pass_on("--device", "auto|cpu|cuda[:N]", "Where to run", Arguments::Values::one);
  pass_on("--threads", "N", "CPU threads", Arguments::Values::one);
  pass_on("--plugin", "LIBRARY", "Load your own operators", Arguments::Values::repeated);
  pass_on("--data-dir", "DIR", "Look for input files here too", Arguments::Values::repeated);
  arguments.flag("--force", force_,
                 "Build even if the engine is up to date, and replace a file that is not one");
}

ExitStatus Translation::run() {
  // Held, so that the device starts only once.
  const std::shared_ptr<const Backend> backend = chose_device_ ? nullptr : open_backend("auto");
  if (backend && backend->info().id == "cpu") print_notice("there is no usable GPU, so this uses the CPU");
  return translate();
}

ExitStatus Translation::build(const Words& model, const std::string& engine) const {
  return run_native(Words{"build"} + model + Words{"-o", engine} + common_ +
                    (force_ ? Words{"--force"} : Words()));
}

ExitStatus Translation::build_with_batch(const Words& model, const Words& batched, const Words& instead,
                                         const std::string& engine) const {
  try {
    return build(model + batched, engine);
  } catch (const Error& error) {
    const std::string_view cause = error.what();
    const bool is_the_batch = cause.find("cannot take a batch") != std::string_view::npos ||
                              cause.find("re-batch") != std::string_view::npos;
    if (!is_the_batch) throw;
    print_notice(text("warning: the model keeps its own batch: {}", cause));
  }
  return build(model + instead, engine);
}

}  // namespace boxkiln::cli
