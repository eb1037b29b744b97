#pragma once

namespace boxkiln::cli {

/// While it lives, Ctrl-C and SIGTERM only ask for a stop. Another, a second later, kills as usual.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static bool has_come();
  /// Ends the process by that signal, so that a shell stops its script too.
  static void pass_on();
};

}  // namespace boxkiln::cli
