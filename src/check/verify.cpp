#include "check/verify.h"

#include <algorithm>

#include "base/fail.h"
#include "check/batch_check.h"
#include "check/samples.h"
#include "check/yardstick.h"
#include "detect/reference.h"
#include "engine/engine_state.h"
#include "graph/ops/linear_quantization.h"
#include "media/compose.h"
#include "recipe/spec.h"

namespace boxkiln {
namespace {

using Verdict = BoxComparison::Verdict;

/// For tf32 and fp16, whose products keep 11 bits. It decides only when there is no picture to find boxes in.
constexpr TensorTolerance kReducedTolerance{.relative = 2e-2, .of_largest = 2e-2, .stray_rows = 0.25};
constexpr double kMostNearTies = 0.02;

constexpr BoxTolerance kInt8Boxes{.score_margin = 0.15F, .least_iou = 0.6F};
constexpr double kMostInt8Misses = 1.0 / 3;
constexpr int kSpareInt8Boxes = 2;
/// For the tensors inside a calibrated engine, and for its outputs on a picture that may be almost blank.
constexpr double kMostInt8Distance = 0.5;

/// Null unless the engine rounds to 8 bits.
const Yardstick* yardstick_for(const ReferenceSource& model, const EngineState& engine) {
  if (carries_scales(model.graph)) return &kQuantisedModelYardstick;
  const bool rounds = engine.running_precision() == Precision::int8 || carries_scales(engine.graph());
  return rounds ? &kCalibratedYardstick : nullptr;
}

class Verifier {
 public:
  Verifier(const ReferenceSource& model, const Engine& engine, const VerifyOptions& options)
      : engine_(engine),
        reference_(model),
        context_(engine),
        yardstick_(yardstick_for(model, engine.state())),
        has_own_tolerance_(options.rtol || options.atol) {
    if (!both_in_fp32()) tolerance_ = kReducedTolerance;
    tolerance_.relative = options.rtol.value_or(tolerance_.relative);
    tolerance_.absolute = options.atol;
    if (yardstick_ == &kCalibratedYardstick && !has_own_tolerance_) tolerance_.distance = kMostInt8Distance;
  }

  bool tensors_decide() const { return both_in_fp32() || yardstick_ != nullptr || has_own_tolerance_; }
  std::string int8_measure() const {
    if (yardstick_ == nullptr) return "";
    std::string boxes = text("most boxes need a partner with an IoU of {:g} and a score within {:g}",
                             kInt8Boxes.least_iou, kInt8Boxes.score_margin);
    if (has_own_tolerance_) return boxes;
    return text("an output may be {:g} times as far from the reference's as {} moves that; {}",
                yardstick_->factor, yardstick_->other_picture, boxes);
  }

  const std::string& reason_to_convert() const { return reference_.reason_to_convert(); }

  std::vector<Tensor> generated_inputs() const {
    if (engine_.recipe().empty()) return sample_inputs(engine_);
    return network_inputs(engine_, Recipe::parse(engine_.recipe()), sample_picture(sample_shapes(engine_)));
  }

  VerifiedInput check_tensors(Tensors inputs) { return {.tensors = compare(inputs, run_reference(inputs))}; }

  /// A re-batched engine is searched on its first picture.
  LayerReport check_layers(Tensors batch, std::vector<std::string> wrong_outputs) {
    const std::vector<Tensor> inputs = inputs_of_image(engine_, batch, 0);
    const EngineState& state = engine_.state();
    const std::vector<Shape> shapes = shapes_of(inputs);
    const auto run_reference = [&](const std::vector<std::string>& names) {
      return reference_.run_to(inputs, names);
    };
    const auto run_engine = [&](const Graph& graph) {
      const std::unique_ptr<Runner> runner = state.compile(graph, shapes, false)->make_runner();
      std::vector<Tensor> results = runner->run(inputs);
      for (Tensor& result : results) result = result.clone();
      return results;
    };
    return compare_layers(
        state.graph(), shapes,
        {reference_.inner_tensors(shapes), run_reference, run_engine, tolerance_, std::move(wrong_outputs)});
  }

  VerifiedInput check_image(const std::string& path, Detector& detector, std::vector<Image>* drawings) {
    const Image image = read_image(path);
    const Recipe& recipe = detector.recipe();
    const std::vector<Tensor> inputs =
        with_subject(path, [&] { return network_inputs(engine_, recipe, image); });
    const std::vector<Tensor> outputs = run_reference(inputs);
    const std::vector<Detection> wanted = decode_outputs(engine_, recipe, image, outputs);
    VerifiedInput result{path, compare(inputs, outputs, tolerance_.distance)};
    std::vector<Detection> found;
    try {
      found = detector.detect(image);
    } catch (const Error& error) {
      // The reference has boxes for this picture, so the input is not at fault.
      if (error.kind() != ErrorKind::invalid_input) throw;
      result.fault = error.what();
    }
    if (drawings != nullptr) {
      drawings->push_back(side_by_side(draw_detections(image, wanted),
                                       "ONNX Runtime " + onnx_runtime_version(),
                                       draw_detections(image, found), "Boxkiln on " + engine_.device()));
    }
    result.boxes = compare_boxes(wanted, found, spec_of(recipe).select.score,
                                 yardstick_ != nullptr ? kInt8Boxes : BoxTolerance());
    return result;
  }

 private:
  bool both_in_fp32() const {
    return engine_.state().running_precision() == Precision::fp32 && !reference_.rounds_to_half();
  }

  std::vector<Tensor> run_reference(Tensors inputs) {
    return run_each_image(engine_, inputs, [&](Tensors image) { return reference_.run(image); });
  }

  std::vector<TensorComparison> compare(Tensors inputs, Tensors reference, double allowed_distance = 0) {
    const EngineState& state = engine_.state();
    const auto compare_with = [&](Tensors outputs) {
      return compare_outputs(state.graph(), state.batch_of(shapes_of(inputs)), reference, outputs,
                             tolerance_);
    };
    std::vector<TensorComparison> results = compare_with(context_.run(inputs));
    if (yardstick_ == nullptr || has_own_tolerance_ ||
        std::ranges::all_of(results, &TensorComparison::passed))
      return results;
    const std::vector<TensorComparison> moved = compare_with(run_reference(yardstick_->changed(inputs)));
    for (std::size_t index = 0; index < results.size(); ++index)
      yardstick_->judge(results[index], moved[index], allowed_distance);
    return results;
  }

  const Engine& engine_;
  ReferenceModel reference_;
  Context context_;
  const Yardstick* yardstick_;
  bool has_own_tolerance_;
  TensorTolerance tolerance_;
};

struct Tally {
  explicit Tally(const std::vector<VerifiedInput>& inputs) {
    for (const VerifiedInput& input : inputs) {
      for (const TensorComparison& tensor : input.tensors) {
        ++tensors;
        failed_tensors += tensor.passed ? 0 : 1;
        empty_tensors += tensor.empty ? 1 : 0;
        unjudged_tensors += tensor.not_judged ? 1 : 0;
        plain_tensors += tensor.empty || tensor.follows_selection ? 0 : 1;
        overflowed = overflowed || tensor.overflowed;
      }
      boxes += std::ssize(input.boxes);
      same_boxes += std::ranges::count(input.boxes, Verdict::same, &BoxComparison::verdict);
      near_ties += std::ranges::count(input.boxes, Verdict::near_tie, &BoxComparison::verdict);
      different_boxes += std::ranges::count(input.boxes, Verdict::different, &BoxComparison::verdict);
    }
  }

  bool only_selected_rows() const { return unjudged_tensors > 0 && plain_tensors == 0; }
  /// The margin at the threshold is wide, and may hold all of a model's boxes, so it excuses only so many.
  bool int8_boxes_differ() const {
    return different_boxes > kMostInt8Misses * (same_boxes + near_ties + different_boxes) ||
           boxes - same_boxes > same_boxes + kSpareInt8Boxes;
  }

  int tensors = 0;
  int failed_tensors = 0;
  int empty_tensors = 0;
  int unjudged_tensors = 0;
  int plain_tensors = 0;  ///< Neither empty nor selected.
  bool overflowed = false;
  int boxes = 0;
  int same_boxes = 0;
  int near_ties = 0;
  int different_boxes = 0;
};

std::optional<std::string> reason_to_fail(const VerifyReport& report, const Tally& tally) {
  for (const VerifiedInput& input : report.inputs) {
    if (!input.fault.empty()) return text("the engine fails on {}: {}", input.source, input.fault);
  }
  if (tally.overflowed) return "the engine gives NaN or infinity where the reference does not";
  if (report.tensors_decide && tally.failed_tensors > 0) {
    return text("{} of {} tensors differ", tally.failed_tensors, tally.tensors);
  }
  if (report.int8_measure.empty() &&
      (tally.different_boxes > 0 || tally.near_ties > kMostNearTies * tally.boxes)) {
    return text("{} of {} boxes differ", tally.different_boxes + tally.near_ties, tally.boxes);
  }
  if (!report.int8_measure.empty() && tally.int8_boxes_differ()) {
    return text("{} of {} boxes differ", tally.boxes - tally.same_boxes, tally.boxes);
  }
  if (tally.same_boxes == 0 && tally.only_selected_rows()) {
    return "in INT8, rows that a model selects are judged only as boxes; give an --image in which it finds "
           "something";
  }
  if (tally.same_boxes == 0 && (!report.tensors_decide || tally.empty_tensors == tally.tensors)) {
    return "only empty results could be compared; give an --image in which the model finds something";
  }
  return std::nullopt;
}

std::string reason_to_pass(const VerifyReport& report, const Tally& tally) {
  if (!report.tensors_decide || tally.only_selected_rows())
    return text("{} of {} boxes agree, and in this precision they decide", tally.same_boxes, tally.boxes);
  std::string tensors =
      tally.unjudged_tensors > 0 ? "the tensors that were judged agree" : "the tensors agree";
  if (!report.detections_checked) return tensors;
  if (tally.boxes == 0) return tensors + "; neither side found a box";
  return text("{}, and so do {} of {} boxes", tensors, tally.same_boxes, tally.boxes);
}

std::size_t first_failing_input(const VerifyReport& report) {
  for (std::size_t index = 0; index < report.inputs.size(); ++index) {
    const VerifiedInput& input = report.inputs[index];
    const Tally tally({input});
    if (!input.fault.empty() || tally.overflowed || tally.different_boxes > 0 ||
        (report.tensors_decide && tally.failed_tensors > 0))
      return index;
  }
  return 0;
}

void search_layers(VerifyReport& report, Verifier& verifier, Tensors inputs) {
  std::vector<std::string> wrong_outputs;
  for (const TensorComparison& tensor : report.inputs[report.layers_input].tensors) {
    if (!report.passed && !tensor.passed) wrong_outputs.push_back(tensor.name);
  }
  report.layers = verifier.check_layers(inputs, wrong_outputs);
}

}  // namespace

void conclude(VerifyReport& report) {
  const Tally tally(report.inputs);
  const std::optional<std::string> failure = reason_to_fail(report, tally);
  report.passed = !failure;
  report.conclusion = failure ? *failure : reason_to_pass(report, tally);
  if (!report.detections_checked) report.conclusion += "; detections were not checked, as that takes --image";
}

VerifyReport verify_engine(const ReferenceSource& model, const Engine& engine, const VerifyOptions& options) {
  Verifier verifier(model, engine, options);
  VerifyReport report{.reference_version = onnx_runtime_version(),
                      .reason_to_convert = verifier.reason_to_convert(),
                      .tensors_decide = verifier.tensors_decide() || options.images.empty(),
                      .detections_checked = !options.images.empty(),
                      .int8_measure = verifier.int8_measure()};
  if (options.images.empty()) {
    const std::vector<Tensor> inputs = verifier.generated_inputs();
    report.inputs.push_back(verifier.check_tensors(inputs));
    conclude(report);
    if (options.layers) search_layers(report, verifier, inputs);
    return report;
  }
  Detector detector(engine);
  std::vector<Image> drawings;
  for (const std::string& path : options.images) {
    report.inputs.push_back(verifier.check_image(path, detector, options.draw ? &drawings : nullptr));
  }
  if (options.draw) report.picture = stack(drawings);
  conclude(report);
  if (options.layers) {
    report.layers_input = first_failing_input(report);
    const Image image = read_image(options.images[report.layers_input]);
    search_layers(report, verifier, network_inputs(engine, detector.recipe(), image));
  }
  return report;
}

}  // namespace boxkiln
