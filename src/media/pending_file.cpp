#include "media/pending_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "base/descriptor.h"
#include "base/fail.h"
#include "base/files.h"

namespace boxkiln {

PendingFile::PendingFile(std::string path) : path_(std::move(path)) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status status = fs::status(path_, error);
  if (fs::exists(status) && !fs::is_regular_file(status)) fail_input("{}: is not an ordinary file", path_);
  const fs::path target = fs::weakly_canonical(fs::absolute(path_, error), error);
  if (!error) fs::create_directories(target.parent_path(), error);
  if (error) fail_writing(path_, error.value());
  target_ = target;
  // The same for each run, so that one clears away what a killed one left.
  partial_ = target.parent_path() / text(".boxkiln-{}.part", hash_of(target.filename().string()));
  ::unlink(partial_.c_str());

  descriptor_ = ::open(target.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  temporary_ = text("/proc/self/fd/{}", descriptor_);
  if (descriptor_ >= 0 && ::access(temporary_.c_str(), W_OK) == 0) return;
  if (descriptor_ >= 0) ::close(descriptor_);
  temporary_ = partial_;
  descriptor_ = ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_writing(path_, errno);
}

PendingFile::~PendingFile() {
  ::close(descriptor_);
  ::unlink(partial_.c_str());
}

void PendingFile::publish() {
  if (::fsync(descriptor_) != 0) fail_writing(path_, errno);
  // A link cannot replace a file, and a rename can.
  if (temporary_ != partial_ &&
      ::linkat(AT_FDCWD, temporary_.c_str(), AT_FDCWD, partial_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_writing(path_, errno);
  }
  if (::rename(partial_.c_str(), target_.c_str()) != 0) fail_writing(path_, errno);
}

}  // namespace boxkiln
