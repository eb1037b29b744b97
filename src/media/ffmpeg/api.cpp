#include "media/ffmpeg/api.h"

#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/build_folders.h"
#include "base/fail.h"
#include "base/optional_library.h"
#include "media/ffmpeg/log.h"
#include "media/video.h"

namespace boxkiln {
namespace ffmpeg {
namespace {

namespace fs = std::filesystem;

constexpr int kRelease = LIBAVFORMAT_VERSION_MAJOR - 54;
constexpr int kReleaseInPyAv = 8;

Api find_api() {
  std::string first_cause;
  std::optional<Api> api;
  const auto opens = [&](const std::string& folder) {
    try {
      api.emplace(folder);
    } catch (const Error& error) {
      if (first_cause.empty()) first_cause = error.what();
    }
    return api.has_value();
  };
  const auto opens_from_pyav = [&] {
    const std::vector<std::string> found =
        find_in_python_packages(text("av.libs/libavformat-*.so.{}.*", LIBAVFORMAT_VERSION_MAJOR));
    return !found.empty() && opens(fs::path(found.front()).parent_path());
  };
  const std::string built_with = kBuildFolders.ffmpeg;
  std::error_code ignored;
  if (const char* chosen = std::getenv("BOXKILN_FFMPEG_DIR"); chosen != nullptr && *chosen != '\0') {
    opens(chosen);
  } else if (!(fs::is_directory(built_with, ignored) && opens(built_with)) && !opens_from_pyav()) {
    opens("");
  }
  if (api) return *api;
  fail_system(
      "video needs FFmpeg {}'s libraries: {}install them and name their folder in BOXKILN_FFMPEG_DIR ({})",
      kRelease, kRelease == kReleaseInPyAv ? "run `pip install 'av>=16,<19'`, or " : "", first_cause);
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
  static const Api* const api = [] {
    const Api* found = new Api(find_api());
    take_over_log(*found);
    found->avformat_network_init();
    return found;
  }();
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
