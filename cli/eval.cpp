#include <filesystem>

#include "base/fail.h"
#include "base/files.h"
#include "check/evaluate.h"
#include "console.h"
#include "describe.h"
#include "engine/engine_state.h"
#include "json.h"
#include "model_options.h"
#include "recipe/spec.h"

namespace boxkiln::cli {
namespace {

Json ap_json(const std::optional<ApFigures>& figures) {
  return figures ? Json(figures->ap) : Json();
}

std::size_t count_detections(const Evaluation& evaluation) {
  std::size_t count = 0;
  for (const std::vector<Detection>& found : evaluation.found) count += found.size();
  return count;
}

Json report_json(const Engine& engine, const Annotations& annotations, const Evaluation& evaluation) {
  const ApReport& report = evaluation.report;
  const ApFigures all = report.all.value_or(ApFigures());
  Json json{{"ap", all.ap},
            {"ap50", all.ap50},
            {"ap75", all.ap75},
            {"ap_small", ap_json(report.small)},
            {"ap_medium", ap_json(report.medium)},
            {"ap_large", ap_json(report.large)},
            {"images", annotations.pictures.size()},
            {"detections", count_detections(evaluation)},
            {"device", engine.device()},
            {"precision", name_of(engine.state().running_precision())}};
  for (const auto& [place, figures] : report.classes) {
    const Category& category = annotations.categories[place];
    json["classes"].push_back({{"category_id", category.id},
                               {"name", category.name},
                               {"boxes", category.boxes},
                               {"ap", figures.ap},
                               {"ap50", figures.ap50},
                               {"ap75", figures.ap75}});
  }
  return json;
}

std::vector<std::string> row_of(const std::string& name, const std::optional<ApFigures>& figures) {
  if (!figures) return {name, "-", "-", "-"};
  return {name, text("{:.4f}", figures->ap), text("{:.4f}", figures->ap50), text("{:.4f}", figures->ap75)};
}

std::string describe_selection(const SelectSpec& select) {
  std::string suppression =
      text("suppressed {} classes at an IoU of {:g}", select.agnostic ? "across" : "within", select.iou);
  if (select.nms == Selection::none) suppression = "as the model selects them";
  if (select.nms == Selection::dbscan) suppression = "clustered";
  return text("scores above {:g}, {}, the best {} of each picture", select.score, suppression,
              kMostScoredBoxes);
}

/// The whole comes last, where it stays in view.
void print_report(const Annotations& annotations, const ApReport& report) {
  Table classes{{"category", "AP", "AP50", "AP75", "boxes"}};
  for (const auto& [place, figures] : report.classes) {
    classes.push_back(row_of(annotations.categories[place].name, figures));
    classes.back().push_back(text("{}", annotations.categories[place].boxes));
  }
  print_table(classes);
  print("");
  print_table({{"objects", "AP", "AP50", "AP75"},
               row_of("small", report.small),
               row_of("medium", report.medium),
               row_of("large", report.large),
               row_of("all", report.all)});
}

class Eval final : public Command {
 public:
  void declare(Arguments& arguments) override {
    model_.declare_model(arguments);
    arguments.option("--coco", "INSTANCES.json", "The true boxes, in COCO's format", store_in(coco_),
                     Arguments::Values::required);
    arguments.option("--images", "DIR", "The folder of the pictures that it names", store_in(images_),
                     Arguments::Values::required);
    arguments.option("-o,--output", "RESULTS.json", "Write the boxes found, in COCO's format for results",
                     store_in(output_));
    arguments.flag("--json", json_, "Print JSON");
    model_.declare_options(arguments);
    arguments.example("boxkiln eval yolox.engine --coco instances_val2017.json --images val2017");
  }

  ExitStatus run() override {
    const Annotations annotations = read_annotations(model_.locate(coco_));
    const std::vector<std::string> paths = find_pictures(annotations, model_.locate(images_));
    for (const std::string& notice : annotations.notices)
      print_notice(text("{}: {}", annotations.path, notice));
    ModelSource source = model_.read();
    for (const auto& inputs : {paths, source.files, {annotations.path}}) check_output(inputs);
    const Engine engine = model_.open_detector(std::move(source));
    const Recipe recipe = recipe_for_scoring(Recipe::parse(engine.recipe()), model_.selection());

    const Evaluation evaluation = evaluate(engine, recipe, annotations, paths, model_.load());
    if (count_detections(evaluation) == 0)
      print_notice("the model found nothing of these categories in any picture");
    if (json_) {
      print_json(report_json(engine, annotations, evaluation));
    } else {
      print(text("engine: {} on {}", name_of(engine.state().running_precision()), describe_device(engine)));
      print(text("{} boxes in {} pictures: {}", count_detections(evaluation), paths.size(),
                 describe_selection(spec_of(recipe).select)));
      print_report(annotations, evaluation.report);
    }
    // After the figures, so that a file that cannot be written does not cost them too.
    if (!output_.empty()) write_file(output_, encode_results(annotations, evaluation.found));
    return kSuccess;
  }

 private:
  void check_output(const std::vector<std::string>& inputs) const {
    std::error_code ignored;
    if (output_.ends_with('/') || std::filesystem::is_directory(output_, ignored))
      fail_input("{}: is a folder, not a file", output_);
    refuse_overwriting(output_, inputs);
  }

  ModelOptions model_;
  std::string coco_;
  std::string images_;
  std::string output_;
  bool json_ = false;
};

}  // namespace

CommandEntry eval_command() {
  return {"eval", "Score a detector on annotated pictures, by COCO's AP", std::make_unique<Eval>()};
}

}  // namespace boxkiln::cli
