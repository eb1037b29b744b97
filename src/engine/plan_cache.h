#pragma once

#include <cstdint>
#include <optional>
#include <string>

// The user's cache of what planning found out. It has one file for each entry, written whole and sealed with
// a hash, so models share it and processes need no lock.
namespace boxkiln {

inline constexpr std::uintmax_t kMostPlanCacheBytes = std::uintmax_t{512} << 20;

/// Empty if the entry is missing, unreadable or damaged. Reading it counts as a use.
std::optional<std::string> read_plan_cache(const std::string& key);
/// Throws if it cannot be written.
void write_plan_cache(const std::string& key, const std::string& contents);
/// Removes the entries that were used longest ago, until the rest are within the bound.
void trim_plan_cache();

}  // namespace boxkiln
