#pragma once

#include "build/source.h"

namespace boxkiln {

/// A preset with the model's own class names, if it has any. A user who names the preset can do without a
/// note that cannot be read, so that is only a notice.
Recipe with_names_of(const ModelSource& source, const Recipe& preset, const LoadOptions& load);

}  // namespace boxkiln
