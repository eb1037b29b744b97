#pragma once

#include <sys/types.h>

#include <functional>

#include "media/video.h"
#include "support/corpus.h"
#include "support/scratch.h"

// Tests of video make their own clips with the `ffmpeg` program, and start their own servers.
namespace boxkiln::testing {

/// A shell command that runs beside the test, with .env-video's programs on its path, until this goes.
class Process {
 public:
  /// The command should `exec` its program. Its output goes to the file `log`.
  Process(const std::string& command, const std::string& log);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  /// Its exit status, or -1 if it was killed or would not end.
  int wait();

 private:
  pid_t id_ = 0;
};

/// Waits, far longer than should be needed, for something that another process does.
bool eventually(const std::function<bool()>& condition);

/// What stands in the way of testing video with these programs; empty if nothing does.
std::string missing_for_video(const std::vector<std::string>& programs);

/// Runs `ffmpeg` in a folder, and throws if it fails.
void ffmpeg(const Scratch& folder, const std::string& arguments);

std::vector<VideoFrame> all_frames(const std::string& source, const VideoOptions& options = {});

/// The mean difference between the bytes of two pictures, or 255 if their sizes differ.
double difference(const Image& first, const Image& second);

/// A socket that listens on a free port of the loopback address, and never answers.
class Listener {
 public:
  Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int port() const { return port_; }
  bool was_called() const;

 private:
  int socket_;
  int port_ = 0;
};

/// MediaMTX on the loopback address, with `ffmpeg` as its camera. It asks for a password.
class RtspCamera {
 public:
  static constexpr const char* kPassword = "hunter2";

  /// `input` is what `ffmpeg` reads, such as "-f lavfi -i testsrc2".
  void start(const std::string& input);
  void kill();
  /// It keeps its connections, and says nothing.
  void freeze() const;
  void thaw() const;

  std::string url(const std::string& password = kPassword) const;
  std::string public_url() const;

 private:
  Scratch folder_;
  int port_ = Listener().port();
  std::unique_ptr<Process> server_;
  std::unique_ptr<Process> camera_;
};

}  // namespace boxkiln::testing

#define REQUIRE_VIDEO(...)                                                                                  \
  if (const std::string missing = ::boxkiln::testing::missing_for_video({__VA_ARGS__}); !missing.empty()) { \
    if (::boxkiln::testing::running_in_ci()) FAIL() << missing;                                             \
    GTEST_SKIP() << missing;                                                                                \
  }
