#include "check/verify_json.h"

#include <array>
#include <charconv>

#include "base/text.h"
#include "engine/engine_state.h"

namespace boxkiln {
namespace {

using Json = nlohmann::ordered_json;

/// The double that prints as the float does: 0.91, not 0.9100000262260437.
double shortest(float value) {
  const std::string digits = text("{}", value);
  double number = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

Json detection_json(const Detection& detection) {
  const Box& box = detection.box;
  return {{"class", detection.class_id},
          {"label", detection.label},
          {"score", shortest(detection.score)},
          {"box", {shortest(box.x1), shortest(box.y1), shortest(box.x2), shortest(box.y2)}}};
}

Json tensor_json(const TensorComparison& tensor) {
  return {{"name", tensor.name},
          {"shape", tensor.shape},
          {"passed", tensor.passed},
          {"empty", tensor.empty},
          {"judged", !tensor.not_judged},
          {"distance", tensor.distance ? Json(*tensor.distance) : Json()},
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
                             {"reference", box.reference ? detection_json(*box.reference) : Json()},
                             {"engine", box.engine ? detection_json(*box.engine) : Json()}});
  }
  return json;
}

}  // namespace

const char* verdict_of(const BoxComparison& box) {
  constexpr std::array kNames{"same", "near threshold", "near tie", "different"};
  return kNames.at(static_cast<std::size_t>(box.verdict));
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
            {"int8_measure", report.int8_measure.empty() ? Json() : Json(report.int8_measure)},
            {"tensors_decide", report.tensors_decide},
            {"detections_checked", report.detections_checked}};
  for (const VerifiedInput& input : report.inputs) json["inputs"].push_back(input_json(input));
  if (report.layers) json["layers"] = layers_json(*report.layers, report.layers_input);
  return json;
}

}  // namespace boxkiln
