#pragma once

#include <functional>

#include "boxkiln/engine.h"
#include "boxkiln/image.h"

namespace boxkiln {

struct FolderPicture {
  std::string path;
  Image image;
  int index = 0;  ///< Among the files, readable or not.
  int total = 0;
};

using PictureVisit = std::function<void(const FolderPicture&)>;

/// Reads the pictures in a folder and those below it, one at a time and in the order of their names.
/// Unreadable ones are named and passed over. Throws if none is left.
void for_each_picture(const std::string& folder, const LoadOptions& load, const PictureVisit& visit);

}  // namespace boxkiln
