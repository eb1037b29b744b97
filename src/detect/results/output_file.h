#pragma once

#include <cstdint>
#include <string>

#include "base/descriptor.h"

namespace boxkiln::stream {

/// How far a file had got.
struct FileMark {
  std::int64_t bytes = 0;
  std::string tail_hash;  ///< Of its last bytes, to know it again.
};

/// A file that only grows, and that no other run may have at the same time.
class OutputFile {
 public:
  /// Changes nothing in it yet. Throws unless it holds what it did at the mark.
  OutputFile(std::string path, const FileMark& mark);

  const std::string& path() const { return path_; }
  /// Drops all that follows the mark.
  void rewind();

  bool is_empty() const { return bytes_ == 0 && pending_.empty(); }
  void append(std::string_view bytes) { pending_ += bytes; }
  /// Appends all that another file holds.
  void append(OutputFile& other);
  void flush();
  /// Of what has been flushed.
  FileMark mark() const;
  /// Waits for the disk. For any thread.
  void sync() const;

 private:
  std::string path_;
  Descriptor file_;
  bool is_regular_;
  std::int64_t bytes_;
  std::string tail_;
  std::string pending_;
};

void make_folder(const std::string& path);

/// Like write_file, for thousands a second: it does not wait for the disk. What a kill leaves unfinished is
/// hidden, and goes when the same file is written again.
void replace_file(const std::string& path, std::string_view contents);

}  // namespace boxkiln::stream
