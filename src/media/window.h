#pragma once

#include <memory>
#include <string>

#include "boxkiln/image.h"

namespace boxkiln {

/// A window on the desktop, with a thread of its own. Any thread may call it, and no call waits.
class Window {
 public:
  virtual ~Window() = default;

  /// Shows the newest picture of each `tile`, side by side: one tile for each source, from 0.
  virtual void show(Image image, int tile) = 0;
  /// Whether the user has closed it, or pressed Q or Escape.
  virtual bool closed() const = 0;
};

/// Whether the environment names one.
bool has_display();

/// It appears with the first picture. Throws a system error if there is no display, or no SDL 2.
std::unique_ptr<Window> open_window(const std::string& title);

/// "SDL 2.26.5". Throws a system error that says how to get it, if there is none.
std::string describe_window_support();

}  // namespace boxkiln
