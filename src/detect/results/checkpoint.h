#pragma once

#include <map>
#include <optional>

#include "detect/results/output_file.h"

namespace boxkiln::stream {

/// What a run must have in common with the one that it resumes: a hash of each, by what a message calls it.
using Identity = std::map<std::string, std::string>;

struct VideoPlace {
  std::int64_t next_frame = 0;
  double seconds = 0;  ///< Of the frame before.
};

/// How far a run has got. The outputs hold just this much, up to their marks.
struct Checkpoint {
  Identity identity;
  /// So many are done, but for `videos`.
  std::int64_t inputs = 0;
  std::string inputs_hash;  ///< Of their names and sizes.
  /// Those that have begun and not ended, by their index.
  std::map<std::int64_t, VideoPlace> videos;
  std::map<std::string, FileMark> files;
  std::int64_t results = 0;  ///< Pictures and frames.
  std::int64_t failures = 0;
  std::int64_t boxes = 0;
  std::map<int, std::string> classes;  ///< Those that COCO's file has used.
  bool is_finished = false;
};

std::string encode(const Checkpoint& checkpoint);
/// Empty if there is no such file. Throws if it is damaged.
std::optional<Checkpoint> read_checkpoint(const std::string& path);

}  // namespace boxkiln::stream
