#include "engine/plan_library.h"

#include "base/fail.h"
#include "base/files.h"
#include "engine/plan_cache.h"

namespace boxkiln {
namespace {

std::optional<std::string> lookup(const PlanEntries& entries, const std::string& key) {
  const auto found = entries.find(key);
  if (found == entries.end()) return std::nullopt;
  return found->second;
}

}  // namespace

PlanLibrary::PlanLibrary(std::string plan_key, const StoredPlan* stored, Notify notify)
    : plan_key_(std::move(plan_key)), stored_(stored), notify_(std::move(notify)) {}

PlanLibrary::Store::~Store() {
  if (cache_grew_) trim_plan_cache();
}

std::optional<std::string> PlanLibrary::Store::find(const std::string& key) {
  const std::lock_guard lock(library_.mutex_);
  std::optional<std::string> found = lookup(library_.used_, key);
  if (!found && !library_.plan_key_.empty()) found = read_plan_cache(library_.cache_key(key));
  if (!found) found = library_.stored_entry(key);
  if (found && tuned_) library_.used_[key] = *found;
  return found;
}

void PlanLibrary::Store::put(const std::string& key, std::string contents) {
  if (tuned_ && library_.stored_ != nullptr && library_.stored_plan_serves_.exchange(false)) {
    library_.notify_(
        "the stored plan does not cover this recipe or these libraries; planning the rest again");
  }
  if (library_.write_cached(key, contents)) cache_grew_ = true;
  const std::lock_guard lock(library_.mutex_);
  if (tuned_) library_.used_[key] = std::move(contents);
}

PlanEntries PlanLibrary::used() const {
  const std::lock_guard lock(mutex_);
  return used_;
}

std::optional<std::string> PlanLibrary::stored_entry(const std::string& key) const {
  return stored_ != nullptr ? lookup(stored_->entries, key) : std::nullopt;
}

std::string PlanLibrary::cache_key(const std::string& key) const {
  const std::optional<std::string> stored = stored_entry(key);
  return text("{}/{}{}", plan_key_, key, stored ? " instead of " + hash_of(*stored) : "");
}

bool PlanLibrary::write_cached(const std::string& key, const std::string& contents) {
  if (plan_key_.empty() || !cache_is_writable_) return false;
  try {
    write_plan_cache(cache_key(key), contents);
    return true;
  } catch (const Error& error) {
    if (cache_is_writable_.exchange(false)) notify_(text("the plan will not be cached: {}", error.what()));
    return false;
  }
}

}  // namespace boxkiln
