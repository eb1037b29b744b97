#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "boxkiln/image.h"

// Video files, streams and cameras. Every message names its source, without its password.
namespace boxkiln {

enum class SourceKind {
  other,       ///< A picture, a folder, a pattern or nothing at all.
  video_file,  ///< Ends in .mp4, .mkv and so on.
  stream,      ///< rtsp://, http:// and so on.
  camera,      ///< /dev/video0, or a link to it.
};

/// Needs no FFmpeg, and opens nothing.
SourceKind kind_of_source(const std::string& source);

/// What results, messages and file names call a source: a URL loses its user, password and secret parameters.
std::string public_name(const std::string& source);

struct VideoFrame {
  Image image;  ///< Upright. The size can change from one frame to the next.
  /// From 0, in the order shown. A live source counts the frames that it drops too.
  std::int64_t index = 0;
  /// Since the first frame; it never goes back. A live source's goes on across a reconnection.
  double seconds = 0;
};

/// For a video that does not give its own.
inline constexpr double kUsualFrameRate = 25;

struct VideoInfo {
  bool live = false;
  double frame_rate = 0;    ///< 0 if unknown.
  std::int64_t frames = 0;  ///< An estimate, for showing progress; 0 if unknown.
};

struct VideoOptions {
  /// Once a stop is asked for, opening and `next` give up at once, and there are no more frames.
  std::stop_token stop;
  int threads = 0;  ///< For decoding; 0 chooses.
  /// A file starts here. Given `seconds_before`, the time of the frame before, it seeks instead of decoding.
  std::int64_t first_frame = 0;
  std::optional<double> seconds_before;
  std::chrono::milliseconds timeout{10'000};  ///< How long a stream or camera may stay silent.
  /// Hears of each loss and return of a live source, on the reader's own thread.
  std::function<void(const std::string& message)> notice;
};

/// For one thread at a time.
class VideoReader {
 public:
  virtual ~VideoReader() = default;

  virtual VideoInfo info() const = 0;
  /// A file gives every frame. If it is cut or damaged it gives all that it can, and then throws.
  /// A live source gives the newest frame not yet given, and reconnects until it is stopped.
  virtual std::optional<VideoFrame> next() = 0;
  /// The frames of a live source that a newer one replaced before `next` came for them. For any thread.
  virtual std::int64_t dropped() const { return 0; }
};

/// Opens any source as video, whatever its name. One that cannot be opened or reached is `invalid_input`,
/// and a missing FFmpeg is a `system` error that says how to get it.
std::unique_ptr<VideoReader> open_video(const std::string& source, const VideoOptions& options = {});

class VideoWriter {
 public:
  /// Without `finish`, it leaves nothing.
  virtual ~VideoWriter() = default;

  /// The first picture sets the size, and others are fitted into it. Gaps in time are kept.
  virtual void write(const ImageView& image, double seconds) = 0;
  /// Gives the file its name. With no frames there is no file.
  virtual void finish() = 0;
};

/// Whether `create_video` takes this name: .mp4, .mov or .mkv.
bool is_writable_video(const std::string& path);

/// Makes missing folders. `frame_rate` may be 0.
std::unique_ptr<VideoWriter> create_video(const std::string& path, double frame_rate);

/// "FFmpeg 7.1 (/usr/lib/libavcodec.so.61)". Throws as `open_video` does if there is none.
std::string describe_video_support();

}  // namespace boxkiln
