#pragma once

#include "media/ffmpeg/input.h"

namespace boxkiln::ffmpeg {

/// What a reader needs to open its source again, and to stop: when its caller says so, or by itself.
class Origin {
 public:
  Origin(std::string source, VideoOptions options)
      : source_(std::move(source)), name_(public_name(source_)), options_(std::move(options)) {}

  const std::string& name() const { return name_; }
  const VideoOptions& options() const { return options_; }
  std::unique_ptr<Input> open() const { return std::make_unique<Input>(source_, token(), options_.timeout); }
  void notice(const std::string& message) const {
    if (options_.notice) options_.notice(name_ + ": " + message);
  }

  void stop() { stop_.request_stop(); }
  bool stopped() const { return stop_.stop_requested(); }
  std::stop_token token() const { return stop_.get_token(); }

 private:
  std::string source_;
  std::string name_;
  VideoOptions options_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> pass_on_{options_.stop, [this] { stop(); }};
};

std::unique_ptr<VideoReader> read_recording(std::unique_ptr<Origin> origin, std::unique_ptr<Input> input);
std::unique_ptr<VideoReader> read_live(std::unique_ptr<Origin> origin, std::unique_ptr<Input> input);

}  // namespace boxkiln::ffmpeg
