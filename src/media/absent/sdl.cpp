#include "base/fail.h"
#include "media/window.h"

namespace boxkiln {
namespace {

[[noreturn]] void refuse() {
  fail_system(
      "this Boxkiln was built without windows: build it with `make`, or after `apt install libsdl2-dev`");
}

}  // namespace

std::unique_ptr<Window> open_window(const std::string&) {
  refuse();
}

std::string describe_window_support() {
  refuse();
}

}  // namespace boxkiln
