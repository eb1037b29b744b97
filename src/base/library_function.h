#pragma once

#include "base/shared_library.h"

/// Declares a member that points to the function `name` in the SharedLibrary `library`.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define BOXKILN_FUNCTION(library, name) decltype(&::name) name = library.function<decltype(::name)>(#name)
// NOLINTEND(bugprone-macro-parentheses)
