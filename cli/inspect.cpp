#include "base/files.h"
#include "base/text.h"
#include "check/samples.h"
#include "console.h"
#include "describe.h"
#include "detect/detector_access.h"
#include "detect/network.h"
#include "engine/engine_state.h"
#include "engine/int8_share.h"
#include "graph/ops/plugin.h"
#include "int8_report.h"
#include "json.h"
#include "kept_in_fp32.h"
#include "model_options.h"

namespace boxkiln::cli {
namespace {

/// The whole detector's program if there is a recipe and a size for it, and otherwise the network's.
struct Compiled {
  std::string scope;
  std::shared_ptr<const Program> program;
  double int8_share = 0;
};

/// The engine's recipe, or else what can be recognised.
Recognition recipe_for_display(const Engine& engine) {
  const EngineContents& contents = engine.state().contents();
  if (engine.recipe().empty()) return recognize(engine.state().name(), contents, contents.settings);
  return {with_subject(engine.state().name(), [&] { return Recipe::parse(engine.recipe()); })};
}

Compiled compile_for_display(const Engine& engine) {
  if (!engine.recipe().empty()) {
    Detector detector(engine);
    if (DetectorAccess::prepare(detector)) {
      const NetworkFeed feed = feed_for(engine.state(), detector.recipe());
      const std::vector<Shape> shapes =
          feed.shapes(feed.usual_canvas().value_or(Canvas()), feed.usual_batch());
      return {"detector", DetectorAccess::program(detector).shared_from_this(),
              int8_share(engine.state(), shapes)};
    }
  }
  const std::vector<Shape> shapes = sample_shapes(engine);
  return {"network", engine.state().network(shapes), int8_share(engine.state(), shapes)};
}

const char* name_of_tactics(const EngineContents& contents) {
  return contents.settings.tactics == Tactics::own ? "own" : "all";
}

std::size_t size_of_plan(const StoredPlan& plan) {
  std::size_t bytes = 0;
  for (const auto& [key, entry] : plan.entries) bytes += key.size() + entry.size();
  return bytes;
}

std::int64_t multiply_adds(const Program& program) {
  std::int64_t count = 0;
  for (const StepInfo& step : program.steps()) count += step.multiply_adds;
  return count;
}

Json gate_json(const GateRecord& gate) {
  return {{"agreement", gate.agreement},
          {"pictures", gate.pictures},
          {"boxes", gate.boxes},
          {"returned_layers", gate.returned_layers}};
}

Json tensors_json(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    list.push_back({{"name", tensor.name}, {"type", name_of(tensor.type)}, {"shape", tensor.shape}});
    if (tensor.min_shape.empty()) continue;
    list.back()["min_shape"] = tensor.min_shape;
    list.back()["max_shape"] = tensor.max_shape;
  }
  return list;
}

Json report(const Engine& engine, const std::optional<Recipe>& recipe, const Compiled& compiled) {
  const EngineContents& contents = engine.state().contents();
  Json json{{"source", contents.source_path},
            {"source_hash", contents.source_hash},
            {"built_by", contents.built_by},
            {"precision", name_of(engine.precision())},
            {"tactics", name_of_tactics(contents)},
            {"workspace_bytes", contents.settings.workspace_bytes},
            {"recipe", recipe ? Json::parse(recipe->to_json()) : Json()},
            {"inputs", tensors_json(engine.inputs())},
            {"outputs", tensors_json(engine.outputs())},
            {"plans", Json::array()},
            {"device", engine.device()},
            {"device_name", engine.state().device().name},
            {"arena_bytes", compiled.program->arena_bytes()},
            {"scratch_bytes", compiled.program->scratch_bytes()},
            {"plugins", plugins_of(contents.graph)},
            {"multiply_adds", multiply_adds(*compiled.program)},
            {"int8_share", compiled.int8_share},
            {"gate", contents.gate ? gate_json(*contents.gate) : Json()},
            {"steps_of", compiled.scope},
            {"steps", Json::array()}};
  for (const StoredPlan& plan : contents.plans) {
    json["plans"].push_back({{"device", plan.device},
                             {"key", plan.key},
                             {"entries", plan.entries.size()},
                             {"bytes", size_of_plan(plan)},
                             {"fits_device", plan.key == engine.state().device().plan_key}});
  }
  for (const StepInfo& step : compiled.program->steps()) json["steps"].push_back(to_json(step));
  return json;
}

void print_tensors(const char* title, const std::vector<TensorInfo>& tensors) {
  Table rows;
  for (const TensorInfo& tensor : tensors) {
    const ShapeRange range{tensor.shape, tensor.min_shape, tensor.max_shape};
    rows.push_back({tensor.name, std::string(name_of(tensor.type)), to_string(tensor.shape),
                    range.min == range.max ? "" : "takes " + range.describe()});
  }
  print(title);
  print_table(rows);
}

void print_report(const Engine& engine, const std::optional<Recipe>& recipe, const Compiled& compiled) {
  const EngineContents& contents = engine.state().contents();
  print(text("source: {} (hash {})", contents.source_path, contents.source_hash));
  print(text("precision: {}", name_of(engine.precision())));
  if (const std::string int8 = describe_int8(engine, compiled.int8_share, SIZE_MAX); !int8.empty())
    print(int8);
  if (const std::string kept = describe_kept_in_fp32(engine, SIZE_MAX); !kept.empty()) print(kept);
  print(text("tactics: {}", name_of_tactics(contents)));
  print(text("recipe: {}", recipe ? recipe->name() : "none"));
  print(text("scratch memory: {} of the {} that --workspace allows",
             describe_bytes(compiled.program->scratch_bytes()),
             describe_bytes(contents.settings.workspace_bytes)));
  if (const std::vector<std::string> plugins = plugins_of(contents.graph); !plugins.empty())
    print("plugins: " + join(plugins));
  print_tensors("inputs:", engine.inputs());
  print_tensors("outputs:", engine.outputs());
  print(contents.plans.empty() ? "plans: none stored" : "plans:");
  for (const StoredPlan& plan : contents.plans) {
    print(text("  {}: {} entries, {} ({})", plan.device, plan.entries.size(),
               describe_bytes(size_of_plan(plan)), plan.key));
  }
  print(text("steps of the {} on {}:", compiled.scope, describe_device(engine)));
  Table rows{{"step", "op", "tactic", "precision"}};
  for (const StepInfo& step : compiled.program->steps())
    rows.push_back({step.name, step.op, step.tactic, step.precision});
  print_table(rows);
  print(text("{:.1f} million multiply-adds in {}", multiply_adds(*compiled.program) / 1e6,
             describe(*compiled.program)));
}

class Inspect final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.option("-o,--save-recipe", "FILE.json", "Write the recipe, to edit and then give as --recipe",
                     store_in(recipe_path_));
    arguments.flag("--json", json_, "Print JSON");
    model_.declare_options(arguments);
    arguments.example("boxkiln inspect yolox.onnx --save-recipe yolox.json");
  }

  ExitStatus run() override {
    ModelSource source = model_.read();
    refuse_overwriting(recipe_path_, source.files);
    const Engine engine = model_.open(std::move(source));
    const Recognition found = recipe_for_display(engine);
    if (!recipe_path_.empty()) {
      write_file(recipe_path_, Json::parse(found.announce(print_notice).to_json()).dump(2) + "\n");
    } else if (found.is_a_detector) {
      std::ranges::for_each(found.messages, print_notice);
    }
    const Compiled compiled = compile_for_display(engine);
    if (json_) {
      print_json(report(engine, found.recipe, compiled));
    } else {
      print_report(engine, found.recipe, compiled);
    }
    return kSuccess;
  }

 private:
  ModelOptions model_;
  std::string recipe_path_;
  bool json_ = false;
};

}  // namespace

CommandEntry inspect_command() {
  return {"inspect", "Show inputs, outputs, plans, and each step's tactic and precision",
          std::make_unique<Inspect>()};
}

}  // namespace boxkiln::cli
