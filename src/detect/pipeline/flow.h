#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <list>
#include <mutex>

#include "detect/pipeline/item.h"

namespace boxkiln::stream {

using Queue = std::deque<std::unique_ptr<Item>>;

/// Items that come out in the order that they went in: all the pictures, or one video's frames.
struct Lane {
  std::string name;
  bool is_live = false;
  bool has_slot = false;
  std::int64_t added = 0;
  std::int64_t delivered = 0;
  std::int64_t dropped = 0;
  Queue finished;  ///< From the next to deliver, with gaps.
  const std::function<bool()>* awaited = nullptr;
  std::condition_variable changed;

  std::int64_t under_way() const { return added - delivered; }
};

struct CameraCounts {
  std::string name;
  std::int64_t frames = 0;
  std::int64_t dropped = 0;
};

struct FlowLimits {
  std::vector<std::size_t> batches;  ///< One for each device.
  std::size_t workers = 1;
  std::size_t videos = 1;  ///< Files that are read at once.
  /// No picture is begun while this many have their pixels, or these take this much.
  std::size_t pictures = 1;
  std::size_t bytes = 0;
  Clock::duration latency{};
};

/// Every queue of the pipeline. Threads take and return several items at a time, and do no work under its
/// lock. Once it has stopped, each call that would wait gives nothing.
class Flow {
 public:
  /// As many as keep a device's decoder busy.
  static constexpr std::size_t kFilesForDevice = 32;

  explicit Flow(FlowLimits limits);

  // For the thread that lists the inputs.

  bool add_pictures(Items items);
  /// With a slot, it waits for one, and until all the pictures before it have come out.
  Lane* open_lane(const std::string& name, bool takes_slot);
  void end_inputs();

  // For the thread that reads a video.

  void mark_live(Lane& lane);
  bool wait_for_room(Lane& lane);
  void add_frame(Lane& lane, std::unique_ptr<Item> frame, std::int64_t dropped);
  /// The lane is not to be used afterwards.
  void close_lane(Lane& lane, std::unique_ptr<Item> end, std::int64_t dropped);

  // For the workers, decoders and detectors.

  struct Task {
    bool is_reading = false;  ///< Or else preparing results.
    Items items;
  };
  Task next_task();
  /// Each has pixels, a file for a device, a fault, or has not been begun.
  void return_read(Items items);
  Items next_files();
  void return_decoded(std::size_t device, Items items);
  Items next_batch(std::size_t device);
  void return_batch(Items items);
  void return_prepared(Items items);

  // For the caller.

  /// What is ready to come out, if any is within that time. Throws what stopped the flow.
  Items deliver(Clock::duration patience);
  void stop(const std::exception_ptr& failure = nullptr);
  /// Whether all that is not live has come out.
  bool has_finished_files() const;
  bool is_over() const;
  std::vector<CameraCounts> cameras() const;

 private:
  using Lock = std::unique_lock<std::mutex>;

  /// Where threads wait for a group of items to gather, from its own queue and one that it may share.
  struct Station {
    std::size_t group = 1;
    Clock::duration patience{};
    Queue own;
    Queue* shared = nullptr;
    int timers = 0;  ///< Threads that will wake when the oldest item is due.
    std::condition_variable changed;

    std::size_t size() const { return own.size() + (shared != nullptr ? shared->size() : 0); }
    Queue& oldest();
  };

  Lane& pictures() { return lanes_.front(); }
  bool has_room() const { return held_ < limits_.pictures && held_bytes_ < limits_.bytes; }
  bool has_task() const { return !unprepared_.empty() || (!unread_.empty() && has_room()); }
  bool has_delivery() const;
  bool has_emptied() const;
  bool is_due(const Station& station) const;
  std::int64_t window() const;

  void admit(Lane& lane, Item& item);
  void hold(Item& item, std::size_t bytes);
  void enqueue(Queue& queue, std::unique_ptr<Item> item);
  void finish(std::unique_ptr<Item> item);
  void free_slot(Lane& lane);
  bool wait(Lock& lock, Lane& lane, const std::function<bool()>& condition);
  Items gather(Station& station);
  /// Wakes just the threads that can now go on.
  void wake();

  FlowLimits limits_;
  mutable std::mutex mutex_;
  bool stopped_ = false;
  std::exception_ptr failure_;

  std::list<Lane> lanes_;
  bool inputs_ended_ = false;
  std::size_t open_lanes_ = 0;
  std::size_t slots_taken_ = 0;
  std::size_t undecoded_ = 0;
  std::size_t held_ = 0;
  std::size_t held_bytes_ = 0;

  Queue unread_;
  Station files_;
  Queue on_host_;
  std::deque<Station> devices_;
  Queue unprepared_;
  std::condition_variable tasks_changed_;
  std::condition_variable deliveries_changed_;
};

}  // namespace boxkiln::stream
