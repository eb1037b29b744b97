#pragma once

#include <stop_token>

#include "detect/sources/source_walk.h"

namespace boxkiln::stream {

/// How much there is to do.
struct Survey {
  std::int64_t pictures = 0;  ///< Sources that lead nowhere count too.
  std::int64_t videos = 0;
  std::int64_t cameras = 0;
  std::int64_t frames = 0;    ///< Of the video files, by their headers.
  bool has_expanded = false;  ///< Whether there is a folder, a pattern or a list.

  std::int64_t inputs() const { return pictures + videos + cameras; }
  /// Whether the sources are picture files, each named by itself.
  bool is_plain() const { return !has_expanded && inputs() == pictures; }
};

/// From this many pictures and frames, a job repays some seconds of setting up.
inline constexpr std::int64_t kLargeJob = 1000;

/// Counts until it has `enough` inputs, and opens videos until it has as many frames.
Survey survey(const Sources& sources, std::int64_t enough = kLargeJob, const std::stop_token& stop = {});

}  // namespace boxkiln::stream
