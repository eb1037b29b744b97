#pragma once

#include <memory>
#include <mutex>
#include <tuple>

#include "calls.h"

namespace boxkiln::python {

/// An object of an engine's that Python's threads may share, and that a forked child may inherit.
template <class T>
class Guarded {
 public:
  Guarded(const Engine& engine, T value) : origin_(engine), held_(new Held{std::move(value)}) {}
  Guarded(Guarded&&) noexcept = default;
  ~Guarded() {
    // Its threads and its device stayed with the parent.
    if (origin_.is_lost()) std::ignore = held_.release();
  }

  /// For what never changes.
  const T& shared() const {
    origin_.check();
    return held_->value;
  }

  /// Waits for its turn, so it must be called without the GIL.
  template <class Action>
  auto locked(const Action& action) {
    origin_.check();
    const std::lock_guard lock(held_->mutex);
    return action(held_->value);
  }

  /// Releases the GIL, and then the same.
  template <class Action>
  auto use(const Action& action) {
    if constexpr (std::is_void_v<std::invoke_result_t<Action, T&>>) {
      run_without_gil([&] { locked(action); });
    } else {
      return without_gil([&] { return locked(action); });
    }
  }

 private:
  struct Held {
    T value;
    std::mutex mutex;
  };

  Origin origin_;
  std::unique_ptr<Held> held_;
};

using SharedEngine = Guarded<Engine>;

}  // namespace boxkiln::python
