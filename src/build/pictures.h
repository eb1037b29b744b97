#pragma once

#include <functional>

#include "boxkiln/engine.h"
#include "boxkiln/image.h"

namespace boxkiln {

/// Reads the pictures in a folder and those below it, one at a time and in the order of their names.
/// Unreadable ones are named and passed over. Throws if none is left.
void for_each_picture(const std::string& folder, const LoadOptions& load,
                      const std::function<void(const ImageView&)>& visit);

}  // namespace boxkiln
