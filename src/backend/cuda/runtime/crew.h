#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

namespace boxkiln::cuda {

/// Threads that help a caller with jobs of some microseconds. The caller never waits for one to wake.
class Crew {
 public:
  /// All who ask for as many threads, the caller's included, share one crew. 0 chooses by the cores.
  static std::shared_ptr<Crew> shared(int threads);

  explicit Crew(int threads);
  ~Crew();

  /// Calls `task`, which must not throw, with each number below `count`. A second caller works alone.
  void run(int count, const std::function<void(int)>& task);

 private:
  using Clock = std::chrono::steady_clock;

  void help();
  void take_tasks();

  std::mutex in_use_;
  Clock::time_point last_end_;
  const std::function<void(int)>* task_ = nullptr;
  std::atomic<bool> stays_awake_ = false;
  std::atomic<bool> ends_ = false;
  alignas(64) std::atomic<int> jobs_ = 0;
  alignas(64) std::atomic<int> unclaimed_ = 0;
  alignas(64) std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> helpers_;
};

}  // namespace boxkiln::cuda
