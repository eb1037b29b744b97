#include "detect/results/drawings.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/files.h"
#include "detect/results/output_file.h"
#include "media/codecs.h"

namespace boxkiln::stream {
namespace {

void save(const std::string& path, const Image& picture) {
  const std::string bytes = encode_image(path, picture);
  std::error_code ignored;
  const std::filesystem::file_status status = std::filesystem::symlink_status(path, ignored);
  // A link or a pipe is written through.
  (is_symlink(status) || is_other(status) ? write_file : replace_file)(path, bytes);
}

}  // namespace

void Drawings::prepare(Item& item) const {
  const std::string& path = item.input->drawing_path;
  if (path.empty() && window_ == nullptr) return;
  Image drawn = draw_detections(item.view, item.detections);
  if (item.kind == Item::Kind::frame) {
    item.drawn = std::move(drawn);
    return;
  }
  if (!path.empty()) save(path, drawn);
  if (window_ != nullptr) window_->show(std::move(drawn), 0);
}

void Drawings::write_frame(Item& frame) {
  if (frame.drawn.pixels().empty()) return;
  const Input& input = *frame.input;
  const bool is_first = !videos_.contains(input.index);
  Video& video = is_first ? videos_.emplace(input.index, Video{.tile = free_tile()}).first->second
                          : videos_.at(input.index);
  if (is_first && !input.drawing_path.empty())
    video.file = create_video(input.drawing_path, frame.frame_rate);
  // If writing fails, the file is given up.
  std::unique_ptr<VideoWriter> file = std::move(video.file);
  if (file) file->write(frame.drawn, frame.seconds);
  video.file = std::move(file);
  if (window_ != nullptr) window_->show(std::move(frame.drawn), video.tile);
}

void Drawings::end_video(const Input& input) {
  const auto video = videos_.extract(input.index);
  if (video && video.mapped().file) video.mapped().file->finish();
}

void Drawings::finish() {
  for (const auto& [index, video] : std::exchange(videos_, {})) {
    if (video.file) video.file->finish();
  }
}

int Drawings::free_tile() const {
  int tile = first_video_tile_;
  while (std::ranges::any_of(videos_, [&](const auto& entry) { return entry.second.tile == tile; })) ++tile;
  return tile;
}

}  // namespace boxkiln::stream
