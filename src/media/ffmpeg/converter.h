#pragma once

#include <array>

#include "media/ffmpeg/decoder.h"

namespace boxkiln::ffmpeg {

/// Converts between RGB and a video's colours, by each frame's own tags.
class Converter {
 public:
  /// The very pixels that the `ffmpeg` program saves. Like it, this takes colour samples to be centred.
  Image upright_picture(const Decoded& frame);
  /// `target` brings its size, tags and memory.
  void convert(const AVFrame& source, AVFrame& target);

 private:
  using Tags = std::array<int, 5>;
  void prepare(const AVFrame& source, const AVFrame& target);

  Owned<SwsContext> context_;
  std::array<Tags, 2> prepared_for_{};
};

}  // namespace boxkiln::ffmpeg
