#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace boxkiln::stream {

/// One file or camera that the sources led to.
struct Input {
  enum class Kind {
    picture,
    video,   ///< One that is fetched over HTTP may yet prove to be live.
    camera,  ///< A device or a stream, which never ends.
  };

  Kind kind = Kind::picture;
  std::string path;
  std::string name;   ///< The path, without any password.
  std::string place;  ///< A relative path for what is made of it. Others may have the same.
  std::string fault;  ///< Set, on a picture, for a source that led nowhere.
  std::int64_t index = 0;

  std::string drawing_path;
  std::string labels_path;  ///< For a video, a folder.

  /// Where a video starts, as in VideoOptions.
  std::int64_t first_frame = 0;
  std::optional<double> seconds_before;
  /// Frames before this one have their results already, and are only drawn.
  std::int64_t first_new_frame = 0;
};

}  // namespace boxkiln::stream
