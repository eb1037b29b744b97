#pragma once

#include "base/library_function.h"
#include "base/optional_library.h"

// NVIDIA's libraries are loaded when first needed, so that the module loads on any machine. A table is a
// struct with a `library` member followed by BOXKILN_API lines. Passing `name` on expands it, so that a
// header's alias finds the versioned function.
#define BOXKILN_API(name) BOXKILN_FUNCTION(library, name)
