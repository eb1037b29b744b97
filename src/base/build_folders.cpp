#include "base/build_folders.h"

namespace boxkiln {

const volatile BuildFolders kBuildFolders{BOXKILN_CUDA_FOLDER, BOXKILN_FFMPEG_FOLDER, BOXKILN_SDL_FOLDER};

}  // namespace boxkiln
