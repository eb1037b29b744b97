#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/descriptor.h"
#include "base/fail.h"
#include "base/large_strings.h"

namespace boxkiln {

std::string read_file(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  if (file.get() < 0 || ::fstat(file.get(), &status) != 0) {
    fail_input("{}: cannot open it: {}", path, std::strerror(errno));
  }
  if (S_ISDIR(status.st_mode)) fail_input("{}: is a folder, not a file", path);
  std::string contents;
  reserve_large(contents, status.st_size);
  std::array<char, 65536> block{};
  while (true) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count == 0) return contents;
    if (count < 0 && errno != EINTR) fail_system("{}: cannot read it: {}", path, std::strerror(errno));
    if (count > 0) contents.append(block.data(), count);
  }
}

void write_file(const std::string& path, std::string_view contents) {
  namespace fs = std::filesystem;
  std::error_code error;
  // Renaming over a pipe or a device would replace it instead of writing to it.
  if (fs::is_other(fs::status(path, error))) {
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (file.get() < 0 || !write_all(file.get(), contents)) fail_writing(path, errno);
    return;
  }
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (!error) fs::create_directories(target.parent_path(), error);
  if (error) fail_writing(path, error.value());

  static std::atomic<int> serial;
  const std::string partial = target.parent_path() / text(".boxkiln-{}-{}.part", ::getpid(), serial++);
  const Descriptor file(::open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file.get() < 0 || !write_all(file.get(), contents) || ::fsync(file.get()) != 0 ||
      ::rename(partial.c_str(), target.c_str()) != 0) {
    const int cause = errno;
    ::unlink(partial.c_str());
    fail_writing(path, cause);
  }
}

std::string cache_directory() {
  for (const auto& [variable, below] :
       {std::pair{"BOXKILN_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/boxkiln"}, {"HOME", "/.cache/boxkiln"}}) {
    const char* value = std::getenv(variable);
    if (value != nullptr && *value != '\0') return std::string(value) + below;
  }
  fail_system("there is no folder for the cache: set BOXKILN_CACHE_DIR");
}

std::string hash_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return text("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace boxkiln
