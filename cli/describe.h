#pragma once

#include "backend/backend.h"
#include "boxkiln/detection.h"
#include "boxkiln/engine.h"

// What several commands say in the same words.
namespace boxkiln::cli {

/// "cuda:0, NVIDIA H100".
std::string describe_device(const Engine& engine);
/// "person 0.910 [17.0, 13.0, 370.5, 400.0]".
std::string describe(const Detection& detection);
/// "112 steps, 4.2 MiB of memory", and the name of each step that runs on the host.
std::string describe(const Program& program);
/// "  title (5): a, b, c, ...", with the first `most` of the names.
std::string describe_names(std::string_view title, std::span<const std::string> names, std::size_t most);

}  // namespace boxkiln::cli
