#pragma once

#include "base/shared_library.h"

namespace boxkiln {

/// Loads a library that only some jobs need, such as "libcudnn.so.9". It takes the first that opens of: one
/// that the process has already; pip's, beside Boxkiln's own package; the loader's; the CUDA toolkit's, or a
/// copy that Boxkiln carries; pip's, for the python3 on the PATH. The error says how to get it.
SharedLibrary load_optional_library(const std::string& description, const std::string& file);

/// Empty for a library that Boxkiln does not know.
std::string how_to_get(const std::string& file);

/// The files that match a pattern such as "nvidia/*/lib/libcudnn.so.9", in the first folder of Python
/// packages that has any: the one that holds Boxkiln's own, then those of the python3 on the PATH.
std::vector<std::string> find_in_python_packages(const std::string& pattern);

}  // namespace boxkiln
