#pragma once

#include <functional>
#include <string>

namespace boxkiln::cli {

/// Runs `action` in a process of its own, and gives its result. Throws a system error if it throws, crashes,
/// exits or hangs. Only for a process with one thread.
std::string run_isolated(const std::function<std::string()>& action);

}  // namespace boxkiln::cli
