#include "backend/cuda/runtime/crew.h"

#include <algorithm>
#include <map>

#include "base/cores.h"

namespace boxkiln::cuda {
namespace {

constexpr int kMostThreads = 8;
/// Waking a thread takes as long as a job, so helpers spin between jobs that come closer than this.
constexpr std::chrono::milliseconds kLongestSpin{2};

void pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

}  // namespace

std::shared_ptr<Crew> Crew::shared(int threads) {
  static std::mutex mutex;
  static std::map<int, std::weak_ptr<Crew>> crews;
  const int cores = available_cores();
  threads = std::clamp(threads > 0 ? std::min(threads, cores) : cores / 2, 1, kMostThreads);
  const std::lock_guard lock(mutex);
  std::shared_ptr<Crew> crew = crews[threads].lock();
  if (!crew) crews[threads] = crew = std::make_shared<Crew>(threads);
  return crew;
}

Crew::Crew(int threads) {
  try {
    while (std::ssize(helpers_) + 1 < threads) helpers_.emplace_back([this] { help(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer helpers do the same work.
  }
}

Crew::~Crew() {
  ends_ = true;
  ++jobs_;
  jobs_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void Crew::run(int count, const std::function<void(int)>& task) {
  std::unique_lock lock(in_use_, std::defer_lock);
  if (count == 1 || this_thread_shares_cores() || !lock.try_lock()) {
    for (int index = 0; index < count; ++index) task(index);
    return;
  }
  stays_awake_ = Clock::now() - last_end_ < kLongestSpin;
  task_ = &task;
  unfinished_ = count;
  unclaimed_ = count;
  ++jobs_;
  jobs_.notify_one();  // That one wakes the others.
  take_tasks();
  // A helper that is this late has probably lost its core, perhaps to this thread.
  const Clock::time_point late = Clock::now() + std::chrono::microseconds(100);
  while (unfinished_ > 0) Clock::now() < late ? pause() : std::this_thread::yield();
  last_end_ = Clock::now();
}

void Crew::take_tasks() {
  for (int left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    (*task_)(left - 1);
    --unfinished_;
    left = unclaimed_;
  }
}

void Crew::help() {
  for (int seen = 0; !ends_;) {
    const Clock::time_point bedtime = Clock::now() + kLongestSpin;
    while (jobs_ == seen && stays_awake_ && Clock::now() < bedtime) pause();
    if (jobs_ == seen) {
      jobs_.wait(seen);
      jobs_.notify_all();
    }
    seen = jobs_;
    take_tasks();
  }
}

}  // namespace boxkiln::cuda
