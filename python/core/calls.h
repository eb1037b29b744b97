#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <type_traits>

#include "boxkiln/engine.h"

// How Python's threads enter the library, and what becomes of them when the process forks or exits.
namespace boxkiln::python {

namespace nb = nanobind;

/// Runs `action`, which must not touch Python, without the GIL. While it plans or calibrates, Ctrl-C ends it
/// and `progress` hears of it, unless that is None.
void run_without_gil(const std::function<void()>& action, nb::handle progress = nb::none());

template <class Action>
auto without_gil(const Action& action, nb::handle progress = nb::none()) {
  std::optional<std::invoke_result_t<Action>> result;
  run_without_gil([&] { result.emplace(action()); }, progress);
  return std::move(*result);  // NOLINT(bugprone-unchecked-optional-access): an action that failed has thrown.
}

/// Sends notices to Python's logger, and progress to the call that is running. It holds no Python object.
void listen_to(LoadOptions& load);

/// Where an object was made, which tells whether a forked child can use it.
class Origin {
 public:
  explicit Origin(const Engine& engine);
  bool is_lost() const;
  void check() const;

 private:
  int forks_;
  bool is_on_gpu_;
};

}  // namespace boxkiln::python
