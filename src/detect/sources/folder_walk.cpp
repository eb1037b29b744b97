#include "detect/sources/folder_walk.h"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>

#include "boxkiln/error.h"
#include "detect/sources/file_facts.h"

namespace boxkiln::stream {
namespace {

constexpr const char* kWildcards = "*?[";
constexpr const char* kAnyDepth = "**";

}  // namespace

bool has_wildcards(std::string_view path) {
  return path.find_first_of(kWildcards) != std::string_view::npos;
}

std::string start_of_pattern(const std::string& pattern) {
  return pattern.substr(0, pattern.rfind('/', pattern.find_first_of(kWildcards)) + 1);
}

FolderWalk::FolderWalk(const std::string& source, bool is_pattern, bool sorted, Skips skips)
    : sorted_(sorted), skips_(std::move(skips)) {
  if (is_pattern) {
    start_ = start_of_pattern(source);
    for (const std::filesystem::path& part : std::filesystem::path(source.substr(start_.size()))) {
      if (!part.empty()) parts_.push_back(part);
    }
  } else {
    start_ = source.ends_with('/') ? source : source + '/';
  }
  parts_.emplace_back(kAnyDepth);
  Places places(parts_.size() + 1);
  places[0] = true;
  levels_.push_back({"", with_empty_matches(places)});
  // The root is its own parent.
  for (std::string folder = start_ + '.'; entered_.insert(FileFacts(folder).identity);) folder += "/..";
}

FolderWalk::Places FolderWalk::with_empty_matches(Places places) const {
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (places[part] && parts_[part] == kAnyDepth) places[part + 1] = true;
  }
  return places;
}

FolderWalk::Places FolderWalk::after(const Places& places, const char* name) const {
  Places next(places.size());
  for (std::size_t part = 0; part < parts_.size(); ++part) {
    if (places[part] && ::fnmatch(parts_[part].c_str(), name, FNM_PERIOD) == 0)
      next[parts_[part] == kAnyDepth ? part : part + 1] = true;
  }
  return with_empty_matches(std::move(next));
}

std::optional<Listing::Entry> FolderWalk::next_in_deepest() {
  Level& level = levels_.back();
  try {
    const std::string folder = start_ + level.path;
    if (!level.listing) level.listing.emplace(folder.empty() ? "." : folder, sorted_);
    return level.listing->next();
  } catch (const Error&) {
    levels_.pop_back();
    throw;
  }
}

std::optional<std::string> FolderWalk::next() {
  while (!levels_.empty()) {
    const std::optional<Listing::Entry> entry = next_in_deepest();
    if (!entry) {
      levels_.pop_back();
      continue;
    }
    Places places = after(levels_.back().places, entry->name);
    if (std::ranges::count(places, true) == 0) continue;
    std::string path = levels_.back().path + entry->name;
    if (entry->type != DT_REG) {
      const FileFacts facts(start_ + path);
      if (facts.is_folder && !skips_(facts.identity) && entered_.insert(facts.identity))
        levels_.push_back({path + '/', places});
      // Reading a pipe might never end. A broken link is given, to be named as a bad file.
      if (facts.exists() && !facts.is_regular) continue;
    }
    if (places.back()) return path;
  }
  return std::nullopt;
}

}  // namespace boxkiln::stream
