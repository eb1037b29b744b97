#include "show.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/text.h"
#include "console.h"
#include "media/window.h"

namespace boxkiln::cli {
namespace {

namespace fs = std::filesystem;

bool start_viewer(std::string path) {
  std::string program = "xdg-open";
  const std::array<char*, 3> arguments{program.data(), path.data(), nullptr};
  // The viewer outlives us, and must not hold a caller's pipes open.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  const int failure = posix_spawnp(nullptr, program.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  return failure == 0;
}

}  // namespace

std::vector<std::string> paths_to_show(const std::vector<std::string>& sources, const std::string& suffix) {
  std::vector<std::string> paths;
  std::error_code ignored;
  for (const fs::path source : sources) {
    const std::string stem = text("{}-{}", source.stem().string(), suffix);
    std::string path = stem + ".png";
    for (int copy = 2; fs::exists(path, ignored) || std::ranges::count(paths, path) > 0; ++copy)
      path = text("{}-{}.png", stem, copy);
    paths.push_back(path);
  }
  return paths;
}

void show_picture(const std::string& path) {
  if (!has_display()) {
    print_notice(text("there is no display; the picture is in {}", path));
  } else if (start_viewer(fs::absolute(path))) {
    print_notice(text("showing {}", path));
  } else {
    print_notice(text("xdg-open is not installed; the picture is in {}", path));
  }
}

}  // namespace boxkiln::cli
