#pragma once

#include <utility>

#include "media/ffmpeg/api.h"
#include "media/video.h"

namespace boxkiln::ffmpeg {

/// An open file, stream or camera, which gives the packets of its video. Its errors do not name it.
class Input {
 public:
  Input(const std::string& source, std::stop_token stop, std::chrono::milliseconds timeout);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;

  const VideoInfo& info() const { return info_; }
  const AVStream& stream() const { return *stream_; }
  /// False where FFmpeg makes up the times of the frames.
  bool has_clock() const;
  /// False where the clock may start anew, so that a stamp need not name one place.
  bool has_one_timeline() const;

  /// Null at the end, after a failure and once stopped.
  Owned<AVPacket> read();
  /// Why `read` gave nothing, if that was not the proper end.
  std::optional<std::string> failure() const;
  /// Whether anything had to be passed over since the last call.
  bool take_damage() { return std::exchange(damaged_, false); }
  /// Goes to a key frame before this time stamp, if there is one timeline.
  bool seek(double seconds);

 private:
  struct Close {
    void operator()(AVFormatContext* context) const { av().avformat_close_input(&context); }
  };

  void open(const std::string& source);
  void find_video(const std::string& source);
  void restart_timeout();
  bool should_give_up();
  bool is(std::string_view format) const;
  std::string cause(int code) const;
  void note_extent(const AVPacket& packet);
  bool ended_early() const;

  SourceKind kind_;
  std::stop_token stop_;
  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point deadline_;
  bool timed_out_ = false;
  std::unique_ptr<AVFormatContext, Close> context_;
  AVStream* stream_ = nullptr;
  VideoInfo info_;
  int status_ = 0;
  bool damaged_ = false;
  double seconds_reached_ = 0;
  std::int64_t bytes_reached_ = 0;
};

}  // namespace boxkiln::ffmpeg
