#include "base/fail.h"
#include "media/video.h"

namespace boxkiln {
namespace {

[[noreturn]] void refuse() {
  fail_system(
      "this Boxkiln was built without video: build it with `make`, or after "
      "`apt install libavformat-dev libavdevice-dev libswscale-dev`");
}

}  // namespace

std::unique_ptr<VideoReader> open_video(const std::string&, const VideoOptions&) {
  refuse();
}

std::unique_ptr<VideoWriter> create_video(const std::string&, double) {
  refuse();
}

std::string describe_video_support() {
  refuse();
}

}  // namespace boxkiln
