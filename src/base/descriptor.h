#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string_view>

#include "base/fail.h"

namespace boxkiln {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

[[noreturn]] inline void fail_writing(const std::string& path, int cause) {
  const bool device_fault =
      cause == ENOSPC || cause == EIO || cause == EDQUOT || cause == EFBIG || cause == EPIPE;
  throw Error(device_fault ? ErrorKind::system : ErrorKind::invalid_input,
              text("{}: cannot write it: {}", path, std::strerror(cause)));
}

inline bool write_all(int descriptor, std::string_view contents) {
  while (!contents.empty()) {
    const ssize_t written = ::write(descriptor, contents.data(), contents.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) contents.remove_prefix(written);
  }
  return true;
}

}  // namespace boxkiln
