#pragma once

#include <set>

#include "media/ffmpeg/api.h"

// FFmpeg's messages hold passwords, so none is printed. But they are its only report of some damage.
namespace boxkiln::ffmpeg {

void take_over_log(const Api& api);

/// The errors logged on this thread about the demuxer now being watched.
struct Complaints {
  const AVFormatContext* about = nullptr;
  int count = 0;
};
Complaints& complaints();

/// Hears the errors of one decoder, on any of its threads. Those that come before the first frame are taken
/// for habits of the camera, such as a faulty header that it repeats, and not for damage.
class DecoderLog {
 public:
  DecoderLog();
  DecoderLog(const DecoderLog&) = delete;
  DecoderLog& operator=(const DecoderLog&) = delete;
  ~DecoderLog();

  /// Before the decoder is opened.
  void watch(AVCodecContext& decoder) { decoder.opaque = this; }
  /// For after each frame: whether there has been a new kind of error since the one before.
  bool take_damage();
  bool has_habits() const;

  static void hear(const AVCodecContext& decoder, const char* pattern);

 private:
  std::set<const char*> habits_;
  bool has_frames_ = false;
  bool damaged_ = false;
};

}  // namespace boxkiln::ffmpeg
