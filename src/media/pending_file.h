#pragma once

#include <string>

namespace boxkiln {

/// A file that is written bit by bit, and takes its name only once it is whole. Until then it has none where
/// the file system allows that, so even a kill leaves nothing behind.
class PendingFile {
 public:
  /// Makes missing folders.
  explicit PendingFile(std::string path);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  /// What to open for writing.
  const std::string& temporary_path() const { return temporary_; }
  void publish();

 private:
  std::string path_;
  std::string target_;
  std::string partial_;
  std::string temporary_;
  int descriptor_ = -1;
};

}  // namespace boxkiln
