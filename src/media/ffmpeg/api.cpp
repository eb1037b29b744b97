#include "media/ffmpeg/api.h"

#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/fail.h"
#include "media/ffmpeg/log.h"
#include "media/video.h"

namespace boxkiln {
namespace ffmpeg {
namespace {

namespace fs = std::filesystem;

constexpr int kRelease = LIBAVFORMAT_VERSION_MAJOR - 54;
constexpr int kReleaseInWheels = 8;
constexpr int kMostFoldersInPackage = 4;

std::vector<std::string> folders_to_try() {
  const char* chosen = std::getenv("BOXKILN_FFMPEG_DIR");
  if (chosen != nullptr && *chosen != '\0') return {chosen};
  std::vector<std::string> folders;
  std::error_code ignored;
  fs::path above = fs::weakly_canonical(library_directory(), ignored);
  for (int level = 0; level < kMostFoldersInPackage; ++level) {
    above = above.parent_path();
    // Only among the Python packages that we were installed with: anyone may write to a folder such as /tmp.
    if (above.string().ends_with("-packages") && fs::is_directory(above / "av.libs", ignored)) {
      folders.push_back(above / "av.libs");
    }
  }
  if (fs::is_directory(BOXKILN_FOUND_IN, ignored)) folders.emplace_back(BOXKILN_FOUND_IN);
  folders.emplace_back();
  return folders;
}

Api load_api() {
  std::string first_cause;
  for (const std::string& folder : folders_to_try()) {
    try {
      Api api(folder);
      take_over_log(api);
      api.avformat_network_init();
      return api;
    } catch (const Error& error) {
      if (first_cause.empty()) first_cause = error.what();
    }
  }
  fail_system(
      "video needs FFmpeg {}'s libraries: {}install them and set BOXKILN_FFMPEG_DIR to their folder ({})",
      kRelease, kRelease == kReleaseInWheels ? "`pip install 'boxkiln[video]'`, or " : "", first_cause);
}

}  // namespace

SharedLibrary Api::load(const std::string& name, int major) const {
  const std::string stem = "lib" + name;
  const std::string suffix = text(".so.{}", major);
  std::vector<std::string> candidates{fs::path(folder) / (stem + suffix)};
  // In a wheel it is libavcodec-6f073685.so.62.28.103.
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    const std::string file = entry.path().filename();
    if (file.starts_with(stem + "-") && file.find(suffix + ".") != std::string::npos) {
      candidates.push_back(entry.path());
    }
  }
  return {stem, candidates};
}

const Api& av() {
  // Never destroyed, since a reader's threads may outlive `main`.
  static const Api* const api = new Api(load_api());
  return *api;
}

const AVInputFormat* v4l2_format() {
  static const AVInputFormat* const format = [] {
    // It is numbered in step with libavformat.
    av().load("avdevice", LIBAVFORMAT_VERSION_MAJOR).function<void()>("avdevice_register_all")();
    return av().av_find_input_format("v4l2");
  }();
  if (format == nullptr) fail_system("this FFmpeg was built without V4L2, which cameras need");
  return format;
}

std::string error_text(int code) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> words{};
  av().av_strerror(code, words.data(), words.size());
  return words.data();
}

Owned<AVPacket> new_packet() {
  return Owned<AVPacket>(allocated(av().av_packet_alloc()));
}

Owned<AVFrame> new_frame() {
  return Owned<AVFrame>(allocated(av().av_frame_alloc()));
}

Owned<AVFrame> new_frame(AVPixelFormat format, int width, int height) {
  Owned<AVFrame> frame = new_frame();
  frame->format = format;
  frame->width = width;
  frame->height = height;
  if (av().av_frame_get_buffer(frame.get(), 0) < 0) throw std::bad_alloc();
  return frame;
}

}  // namespace ffmpeg

std::string describe_video_support() {
  const ffmpeg::Api& api = ffmpeg::av();
  return text("FFmpeg {} ({})", api.av_version_info(), api.folder.empty() ? "the system's" : api.folder);
}

}  // namespace boxkiln
