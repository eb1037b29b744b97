#pragma once

#include <string>
#include <string_view>

#include "boxkiln/engine.h"

namespace boxkiln {

inline constexpr std::string_view kHubScheme = "hf://";

/// The cached copy of hf://OWNER/NAME[/FILE], downloaded if there is none. It honours HF_ENDPOINT and
/// HF_TOKEN. With no FILE it takes model.onnx or onnx/model.onnx, or else the repository's only ONNX file.
/// The files that describe a model come with it.
std::string fetch_from_hub(const std::string& address, const LoadOptions& load);

}  // namespace boxkiln
