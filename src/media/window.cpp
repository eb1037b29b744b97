#include "media/window.h"

#include <cstdlib>

namespace boxkiln {

bool has_display() {
  const auto is_set = [](const char* variable) {
    const char* value = std::getenv(variable);
    return value != nullptr && *value != '\0';
  };
  return is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
}

}  // namespace boxkiln
