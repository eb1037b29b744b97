#include "detect/sources/survey.h"

#include "boxkiln/error.h"
#include "detect/sources/file_facts.h"
#include "media/video.h"

namespace boxkiln::stream {
namespace {

std::int64_t frames_of(const std::string& path, const std::stop_token& stop) {
  try {
    return FileFacts(path).is_regular ? open_video(path, {.stop = stop, .threads = 1})->info().frames : 0;
  } catch (const Error&) {
    return 0;  // It is reported in its turn.
  }
}

}  // namespace

Survey survey(const Sources& sources, std::int64_t enough, const std::stop_token& stop) {
  Survey found;
  SourceWalk walk(sources, SourceWalk::Order::any);
  while (found.inputs() < enough && !stop.stop_requested()) {
    const std::optional<Input> input = walk.next();
    if (!input) break;
    if (input->kind == Input::Kind::picture) ++found.pictures;
    if (input->kind == Input::Kind::camera) ++found.cameras;
    if (input->kind != Input::Kind::video) continue;
    ++found.videos;
    if (found.frames < enough) found.frames += frames_of(input->path, stop);
  }
  found.has_expanded = walk.has_expanded();
  return found;
}

}  // namespace boxkiln::stream
