#include "base/fail.h"
#include "media/ffmpeg/readers.h"

namespace boxkiln {
namespace {

class NoFrames final : public VideoReader {
 public:
  VideoInfo info() const override { return {}; }
  std::optional<VideoFrame> next() override { return std::nullopt; }
};

}  // namespace

std::unique_ptr<VideoReader> open_video(const std::string& source, const VideoOptions& options) {
  return with_subject(public_name(source), [&]() -> std::unique_ptr<VideoReader> {
    try {
      auto origin = std::make_unique<ffmpeg::Origin>(source, options);
      std::unique_ptr<ffmpeg::Input> input = origin->open();
      const auto read = input->info().live ? ffmpeg::read_live : ffmpeg::read_recording;
      return read(std::move(origin), std::move(input));
    } catch (const Error&) {
      if (!options.stop.stop_requested()) throw;
      return std::make_unique<NoFrames>();
    }
  });
}

}  // namespace boxkiln
