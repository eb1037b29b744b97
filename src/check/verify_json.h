#pragma once

#include <nlohmann/json.hpp>

#include "check/verify.h"

namespace boxkiln {

const char* verdict_of(const BoxComparison& box);

/// What `verify --json` prints.
nlohmann::ordered_json report_json(const Engine& engine, const ReferenceSource& model,
                                   const VerifyReport& report);

}  // namespace boxkiln
