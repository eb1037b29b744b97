#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace boxkiln::stream {

/// Remembers millions of strings by their hashes alone, in 11 to 22 bytes each.
class SeenSet {
 public:
  bool contains(std::string_view words) const { return slots_[slot_of(key_of(words))] != 0; }

  /// Whether it was new.
  bool insert(std::string_view words) {
    const std::uint64_t key = key_of(words);
    if (std::exchange(slots_[slot_of(key)], key) != 0) return false;
    if (4 * ++size_ > 3 * slots_.size()) grow();
    return true;
  }

 private:
  static std::uint64_t key_of(std::string_view words) {
    return std::hash<std::string_view>()(words) | std::uint64_t{1} << 63;
  }

  std::size_t slot_of(std::uint64_t key) const {
    std::size_t slot = key % slots_.size();
    while (slots_[slot] != 0 && slots_[slot] != key) slot = (slot + 1) % slots_.size();
    return slot;
  }

  void grow() {
    for (const std::uint64_t key : std::exchange(slots_, std::vector<std::uint64_t>(2 * slots_.size()))) {
      if (key != 0) slots_[slot_of(key)] = key;
    }
  }

  std::vector<std::uint64_t> slots_ = std::vector<std::uint64_t>(16);
  std::size_t size_ = 0;
};

}  // namespace boxkiln::stream
