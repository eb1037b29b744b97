#include "json.h"

#include <cmath>

#include "base/text.h"
#include "console.h"
#include "values.h"

namespace boxkiln::cli {
namespace {

/// The double that prints as the float does: 0.91, not 0.9100000262260437.
double shortest(float value) {
  return std::isfinite(value) ? parse_number(text("{}", value)) : value;
}

}  // namespace

std::string to_line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void print_json(const Json& json) {
  print(to_line(json));
}

Json to_json(const Detection& detection) {
  const Box& box = detection.box;
  return {{"class", detection.class_id},
          {"label", detection.label},
          {"score", shortest(detection.score)},
          {"box", {shortest(box.x1), shortest(box.y1), shortest(box.x2), shortest(box.y2)}}};
}

Json to_json(const StepInfo& step) {
  return {{"name", step.name},
          {"op", step.op},
          {"tactic", step.tactic},
          {"precision", step.precision},
          {"multiply_adds", step.multiply_adds},
          {"bytes", step.bytes}};
}

}  // namespace boxkiln::cli
