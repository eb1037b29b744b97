#pragma once

#include <functional>
#include <vector>

#include "detect/sources/listing.h"
#include "detect/sources/seen_set.h"

namespace boxkiln::stream {

bool has_wildcards(std::string_view path);
/// What comes before the wildcards: nothing, or a path that ends with a slash.
std::string start_of_pattern(const std::string& pattern);

/// The files in a folder and below it, or those that a pattern names. Hidden ones are left out unless the
/// pattern asks for them. It follows links, but enters no folder twice, and none above the start.
class FolderWalk {
 public:
  /// Asked of each folder below the start, by its FileFacts::identity.
  using Skips = std::function<bool(const std::string& identity)>;

  /// A pattern has * ? and [...] within a name, and ** for any depth. A folder that matches is walked whole.
  FolderWalk(const std::string& source, bool is_pattern, bool sorted, Skips skips);

  /// Nothing, or a path that ends with a slash.
  const std::string& start() const { return start_; }
  /// A path from `start()`. Throws for a folder that cannot be read, and can then go on.
  std::optional<std::string> next();

 private:
  /// For each part of the pattern, whether it may come next. A last one is for a whole match.
  using Places = std::vector<bool>;
  struct Level {
    std::string path;
    Places places;
    std::optional<Listing> listing;
  };

  Places with_empty_matches(Places places) const;
  Places after(const Places& places, const char* name) const;
  std::optional<Listing::Entry> next_in_deepest();

  std::string start_;
  std::vector<std::string> parts_;
  bool sorted_;
  Skips skips_;
  std::deque<Level> levels_;
  SeenSet entered_;
};

}  // namespace boxkiln::stream
