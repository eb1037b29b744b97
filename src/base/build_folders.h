#pragma once

namespace boxkiln {

/// Where the build found the libraries that are loaded on demand. A folder is empty if it found none.
struct BuildFolders {
  const char* cuda;
  const char* ffmpeg;
  const char* sdl;
};

/// Installing overwrites the environment's path in the binary, so each must lie there in one piece. A
/// compiler that may read a short literal copies it into its instructions in parts, and `volatile` prevents
/// that.
extern const volatile BuildFolders kBuildFolders;

}  // namespace boxkiln
