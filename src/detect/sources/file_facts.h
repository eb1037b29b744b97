#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "base/text.h"

namespace boxkiln::stream {

/// What a path leads to, through any links. All is empty if it leads nowhere.
struct FileFacts {
  explicit FileFacts(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return;
    identity = text("{}:{}", status.st_dev, status.st_ino);
    is_folder = S_ISDIR(status.st_mode);
    is_regular = S_ISREG(status.st_mode);
    bytes = is_regular ? status.st_size : 0;
  }

  bool exists() const { return !identity.empty(); }

  std::string identity;  ///< The same for every name of one file.
  bool is_folder = false;
  bool is_regular = false;
  std::int64_t bytes = 0;
};

}  // namespace boxkiln::stream
