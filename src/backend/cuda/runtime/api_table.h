#pragma once

#include "base/optional_library.h"

// NVIDIA's libraries are loaded when first needed, so that the module loads on any machine. A table is a
// struct with a `library` member followed by BOXKILN_API lines.
#define BOXKILN_API_NAME(expanded) #expanded
// NOLINTBEGIN(bugprone-macro-parentheses)
#define BOXKILN_API(name) decltype(&::name) name = library.function<decltype(::name)>(BOXKILN_API_NAME(name))
// NOLINTEND(bugprone-macro-parentheses)

namespace boxkiln::cuda {

inline SharedLibrary load_toolkit_library(const std::string& description, const std::string& file) {
  return load_optional_library(description, file);
}

}  // namespace boxkiln::cuda
