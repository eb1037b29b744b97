#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

namespace boxkiln {

/// The packets of a live source that wait for its decoder. Each needs those before it, so a decoder that
/// falls behind can only catch up by skipping to a key frame.
template <class Packet>
class Backlog {
 public:
  static constexpr std::chrono::milliseconds kLongestWait{300};
  static constexpr std::size_t kMostBytes = std::size_t{64} << 20;

  struct Entry {
    Packet packet;
    std::size_t bytes = 0;
    bool is_key = false;
    std::chrono::steady_clock::time_point time;
    int dropped_before = 0;
  };

  void push(Entry entry) {
    const std::scoped_lock lock(mutex_);
    const bool is_behind = !waiting_.empty() && entry.time - waiting_.front().time > kLongestWait;
    if ((entry.is_key && is_behind) || bytes_ > kMostBytes) {
      for (const Entry& stale : waiting_) entry.dropped_before += 1 + stale.dropped_before;
      waiting_.clear();
      bytes_ = 0;
    }
    bytes_ += entry.bytes;
    waiting_.push_back(std::move(entry));
    filled_.notify_one();
  }

  /// Waits; gives nothing once stopped.
  std::optional<Entry> pop(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, stop, [&] { return !waiting_.empty(); });
    if (stop.stop_requested()) return std::nullopt;
    Entry entry = std::move(waiting_.front());
    waiting_.pop_front();
    bytes_ -= entry.bytes;
    return entry;
  }

 private:
  std::mutex mutex_;
  std::condition_variable_any filled_;
  std::deque<Entry> waiting_;
  std::size_t bytes_ = 0;
};

}  // namespace boxkiln
