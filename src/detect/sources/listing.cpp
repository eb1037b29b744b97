#include "detect/sources/listing.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/fail.h"

namespace boxkiln::stream {
namespace {

constexpr std::size_t kBlockBytes = 16 << 10;

[[noreturn]] void fail_listing(const std::string& folder) {
  fail_input("{}: cannot read the folder: {}", folder, std::strerror(errno));
}

}  // namespace

Listing::Listing(const std::string& folder, bool sorted) : path_(folder), folder_(::opendir(folder.c_str())) {
  if (!folder_) fail_listing(path_);
  if (!sorted) return;
  while (const std::optional<Entry> entry = read()) {
    const std::size_t bytes = std::strlen(entry->name) + 1;
    if (blocks_.empty() || blocks_.back().size() + bytes >= kBlockBytes)
      blocks_.emplace_back().reserve(kBlockBytes);
    std::string& block = blocks_.back();
    block += static_cast<char>(entry->type);
    names_.push_back(block.data() + block.size());
    block.append(entry->name, bytes);
  }
  folder_.reset();
  std::ranges::sort(names_, [](const char* a, const char* b) { return std::strcmp(a, b) < 0; });
}

std::optional<Listing::Entry> Listing::next() {
  if (folder_) return read();
  if (names_.empty()) return std::nullopt;
  const char* name = names_.front();
  names_.pop_front();
  return Entry{name, static_cast<unsigned char>(name[-1])};
}

std::optional<Listing::Entry> Listing::read() {
  while (true) {
    errno = 0;
    const dirent* entry = ::readdir(folder_.get());
    if (entry == nullptr && errno != 0) fail_listing(path_);
    if (entry == nullptr) return std::nullopt;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") return Entry{entry->d_name, entry->d_type};
  }
}

}  // namespace boxkiln::stream
