#pragma once

#include <dirent.h>

#include <deque>
#include <memory>
#include <optional>
#include <string>

namespace boxkiln::stream {

/// The entries of one folder.
class Listing {
 public:
  struct Entry {
    const char* name;    ///< Good until the next call.
    unsigned char type;  ///< DT_REG and so on.
  };

  /// Sorting goes by bytes, and holds the names, packed. These throw if the folder cannot be read.
  Listing(const std::string& folder, bool sorted);
  std::optional<Entry> next();

 private:
  struct Closer {
    void operator()(DIR* folder) const { ::closedir(folder); }
  };

  std::optional<Entry> read();

  std::string path_;
  std::unique_ptr<DIR, Closer> folder_;  ///< Closed once it is sorted.
  /// Each name has its type before it.
  std::deque<std::string> blocks_;
  std::deque<const char*> names_;
};

}  // namespace boxkiln::stream
