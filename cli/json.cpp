#include "json.h"

#include "console.h"

namespace boxkiln::cli {

std::string to_line(const Json& json) {
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void print_json(const Json& json) {
  print(to_line(json));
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
