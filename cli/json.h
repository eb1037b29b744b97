#pragma once

#include <nlohmann/json.hpp>

#include "backend/backend.h"

namespace boxkiln::cli {

using Json = nlohmann::ordered_json;

/// On one line, with any bytes that are not UTF-8 replaced.
std::string to_line(const Json& json);
void print_json(const Json& json);

Json to_json(const StepInfo& step);

}  // namespace boxkiln::cli
