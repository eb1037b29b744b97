#pragma once

#include <map>

#include "detect/pipeline/item.h"
#include "media/video.h"
#include "media/window.h"

namespace boxkiln::stream {

/// Draws boxes on pictures and frames, for their files and for a window.
class Drawings {
 public:
  /// The window may be null. Pictures, if any are to come, have its first tile.
  Drawings(Window* window, bool has_pictures) : window_(window), first_video_tile_(has_pictures ? 1 : 0) {}

  /// On any thread. A picture is then done with, and a frame waits for its turn.
  void prepare(Item& item) const;
  /// Once it has thrown, that video has no file.
  void write_frame(Item& frame);
  void end_video(const Input& input);
  /// Ends every video where it has got to.
  void finish();

 private:
  struct Video {
    std::unique_ptr<VideoWriter> file;
    int tile = 0;
  };

  int free_tile() const;

  Window* window_;
  int first_video_tile_;
  std::map<std::int64_t, Video> videos_;
};

}  // namespace boxkiln::stream
