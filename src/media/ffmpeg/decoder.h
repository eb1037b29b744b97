#pragma once

#include <optional>
#include <utility>

#include "media/ffmpeg/log.h"
#include "media/orientation.h"

namespace boxkiln::ffmpeg {

/// A frame as the decoder left it.
struct Decoded {
  Owned<AVFrame> pixels;
  Turn turn;
  std::optional<double> stamp;  ///< In seconds, on the stream's own clock.
};

/// Goes on past damage, as a player does, and notes it. It keeps nothing of the stream that it was made for.
class Decoder {
 public:
  /// For a live source, threads share each frame instead of taking one each, which would delay them all.
  Decoder(const AVStream& stream, int threads, bool live);

  /// Call `receive` until it gives nothing, after each. Null asks for the frames that are held back.
  void send(const AVPacket* packet);
  std::optional<Decoded> receive();
  /// Forgets what came before, and waits for a key frame.
  void restart();

  /// Whether there was damage since the last call.
  bool take_damage() { return std::exchange(damaged_, false); }
  /// Packets that came before a key frame, since the last call.
  int take_skipped() { return std::exchange(skipped_, 0); }
  /// For the end: the frames that were lost to errors which the log took for habits.
  std::int64_t lost_frames() const { return log_.has_habits() && !has_restarted_ ? frames_owed_ : 0; }

 private:
  void note(int status);

  DecoderLog log_;
  Owned<AVCodecContext> context_;
  Turn turn_;
  bool has_key_frame_ = false;
  bool damaged_ = false;
  int skipped_ = 0;
  bool has_restarted_ = false;
  std::int64_t frames_owed_ = 0;
};

}  // namespace boxkiln::ffmpeg
