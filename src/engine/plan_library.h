#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "backend/backend.h"
#include "engine/engine_file.h"

namespace boxkiln {

/// Where one engine finds what planning needs on one device: in its stored plan, or else in the user's
/// cache.
class PlanLibrary {
 public:
  using Notify = std::function<void(std::string_view)>;

  /// `stored` is null if the engine has no plan for the device. It must outlive the library.
  PlanLibrary(std::string plan_key, const StoredPlan* stored, Notify notify);

  /// The store for one compilation. What a tuned one uses becomes part of `used`.
  class Store final : public PlanStore {
   public:
    Store(PlanLibrary& library, bool tuned) : library_(library), tuned_(tuned) {}
    ~Store() override;
    std::optional<std::string> find(const std::string& key) override;
    void put(const std::string& key, std::string contents) override;

   private:
    PlanLibrary& library_;
    bool tuned_;
    std::atomic<bool> cache_grew_ = false;
  };

  PlanEntries used() const;

 private:
  std::optional<std::string> stored_entry(const std::string& key) const;
  /// The cache overrides a stored entry only with what a back end put in place of that very entry, having
  /// found that it no longer serves.
  std::string cache_key(const std::string& key) const;
  /// Whether it was written.
  bool write_cached(const std::string& key, const std::string& contents);

  std::string plan_key_;
  const StoredPlan* stored_;
  Notify notify_;
  std::atomic<bool> stored_plan_serves_ = true;
  std::atomic<bool> cache_is_writable_ = true;
  mutable std::mutex mutex_;
  PlanEntries used_;
};

}  // namespace boxkiln
