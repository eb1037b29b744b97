#pragma once

#include <stop_token>
#include <thread>

#include "detect/pipeline/batch_detector.h"
#include "detect/pipeline/flow.h"
#include "media/video.h"

namespace boxkiln::stream {

/// What works for one device. Each gets a thread.
struct Team {
  std::vector<BatchDetector> detectors;
  std::vector<std::unique_ptr<JpegDecoder>> jpeg_decoders;
};

struct PipelineOptions {
  /// Gives the inputs in turn, on a thread of its own.
  std::function<std::optional<Input>()> next_input;
  /// Called on many threads, for each picture and frame that has detections, while it has its pixels. An
  /// Error becomes the item's fault, unless it is the system's.
  std::function<void(Item&)> prepare = [](Item&) {};
  std::function<void(std::string_view)> notice = [](std::string_view) {};
  int workers = 1;
  /// How long a picture waits for others to fill its batch.
  Clock::duration latency = std::chrono::milliseconds(10);
  /// Of pixels, for each device.
  std::size_t bytes = std::size_t{1} << 30;
  std::function<std::unique_ptr<VideoReader>(const std::string&, const VideoOptions&)> open = open_video;
};

/// Lists, reads, decodes, detects and prepares results, all at once. It runs from the moment that it is made.
class Pipeline {
 public:
  Pipeline(std::vector<Team> teams, PipelineOptions options);
  ~Pipeline();

  /// The pictures in their order, and each video's frames in theirs; none, if none is ready within that time.
  /// Throws any fault of the system that a thread has met.
  Items next(Clock::duration patience) { return flow_.deliver(patience); }
  bool is_over() const { return flow_.is_over(); }
  /// Abandons what is under way, and waits for the threads.
  void stop();

  bool has_finished_files() const { return flow_.has_finished_files(); }
  std::vector<CameraCounts> cameras() const { return flow_.cameras(); }

 private:
  struct VideoThread {
    std::atomic<bool> has_ended = false;
    std::jthread thread;
  };

  void start_threads();
  /// Whatever `work` throws stops the pipeline.
  std::jthread start(std::function<void()> work);
  void list_inputs();
  bool start_video(const std::shared_ptr<const Input>& input);
  void read_video(const std::shared_ptr<const Input>& input, Lane& lane);
  void work();
  void read(const Items& items) const;
  void decode_on_device(std::size_t device, JpegDecoder& decoder);
  void detect(std::size_t device, BatchDetector& detector);

  std::vector<Team> teams_;
  PipelineOptions options_;
  bool has_jpeg_decoders_;
  Flow flow_;
  std::stop_source stop_;
  std::list<VideoThread> videos_;  ///< The listing thread's.
  std::vector<std::jthread> threads_;
};

}  // namespace boxkiln::stream
