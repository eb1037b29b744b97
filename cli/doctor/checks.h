#pragma once

#include <functional>
#include <string>
#include <vector>

namespace boxkiln::cli {

struct Finding {
  std::string version;  ///< Or, of a device, its name.
  std::string path;
};

struct Check {
  std::string name;
  std::string needed_for;
  std::string remedy;
  /// Throws, saying why, if it is missing. It may crash on a broken library.
  std::function<Finding()> find;
};

/// The CPU and each GPU.
std::vector<Check> device_checks();
/// Modules, the driver and libraries.
std::vector<Check> component_checks();

}  // namespace boxkiln::cli
