#include "media/clips.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/fail.h"
#include "base/files.h"

namespace boxkiln::testing {
namespace {

constexpr const char* kServerSettings = R"(
rtspAddress: 127.0.0.1:{}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers:
  - user: admin
    pass: {}
    permissions: [action: publish, action: read]
paths:
  door:
)";

bool has_logged(const std::string& log, const char* words) {
  return eventually([&] { return read_file(log).find(words) != std::string::npos; });
}

}  // namespace

Process::Process(const std::string& command, const std::string& log) {
  write_file(log, "");
  const std::string script =
      text("PATH='{}':$PATH; exec </dev/null >'{}' 2>&1; {}", source_path(".env-video/bin"), log, command);
  id_ = ::fork();
  if (id_ < 0) throw std::runtime_error("cannot start " + command);
  if (id_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::signal(SIGINT, SIG_DFL);
  ::execl("/bin/sh", "sh", "-c", script.c_str(), nullptr);
  ::_exit(127);
}

Process::~Process() {
  signal(SIGKILL);
  wait();
}

void Process::signal(int number) const {
  if (id_ > 0) ::kill(id_, number);
}

int Process::wait() {
  int status = 0;
  if (id_ == 0 || !eventually([&] { return ::waitpid(id_, &status, WNOHANG) == id_; })) return -1;
  id_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

std::string missing_for_video(const std::vector<std::string>& programs) {
  const Scratch folder;
  for (const std::string& program : programs) {
    if (Process("command -v " + program, folder / "log").wait() != 0) return program + " is not installed";
  }
  try {
    describe_video_support();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

void ffmpeg(const Scratch& folder, const std::string& arguments) {
  const Scratch logs;
  if (Process(text("cd {} && exec ffmpeg -v error -y {}", folder / "", arguments), logs / "log").wait() !=
      0) {
    throw std::runtime_error(text("ffmpeg {}: {}", arguments, read_file(logs / "log")));
  }
}

std::vector<VideoFrame> all_frames(const std::string& source, const VideoOptions& options) {
  const std::unique_ptr<VideoReader> reader = open_video(source, options);
  std::vector<VideoFrame> frames;
  while (std::optional<VideoFrame> frame = reader->next()) frames.push_back(std::move(*frame));
  return frames;
}

double difference(const Image& first, const Image& second) {
  if (first.width() != second.width() || first.height() != second.height()) return 255;
  const std::span<const std::uint8_t> left = first.pixels();
  const std::span<const std::uint8_t> right = second.pixels();
  double sum = 0;
  for (std::size_t at = 0; at < left.size(); ++at) sum += std::abs(left[at] - right[at]);
  return sum / left.size();
}

Listener::Listener() : socket_(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  if (::bind(socket_, generic, size) != 0 || ::listen(socket_, 8) != 0 ||
      ::getsockname(socket_, generic, &size) != 0) {
    throw std::runtime_error("cannot listen on the loopback address");
  }
  port_ = ntohs(address.sin_port);
}

Listener::~Listener() {
  ::close(socket_);
}

bool Listener::was_called() const {
  pollfd waiting{socket_, POLLIN};
  return ::poll(&waiting, 1, 0) > 0;
}

void RtspCamera::start(const std::string& input) {
  const std::string log = folder_ / "server.log";
  write_file(folder_ / "server.yml", text(kServerSettings, port_, kPassword));
  server_ = std::make_unique<Process>("exec mediamtx " + folder_ / "server.yml", log);
  if (!has_logged(log, "listener opened")) throw std::runtime_error(read_file(log));
  camera_ = std::make_unique<Process>(text("exec ffmpeg -v error -re {} -pix_fmt yuv420p -c:v libx264 "
                                           "-preset ultrafast -tune zerolatency -g 5 "
                                           "-f rtsp -rtsp_transport tcp {}",
                                           input, url()),
                                      folder_ / "camera.log");
  if (!has_logged(log, "is publishing")) throw std::runtime_error(read_file(folder_ / "camera.log"));
}

void RtspCamera::kill() {
  server_.reset();
  camera_.reset();
}

void RtspCamera::freeze() const {
  server_->signal(SIGSTOP);
}

void RtspCamera::thaw() const {
  server_->signal(SIGCONT);
}

std::string RtspCamera::url(const std::string& password) const {
  return text("rtsp://admin:{}@127.0.0.1:{}/door", password, port_);
}

std::string RtspCamera::public_url() const {
  return text("rtsp://127.0.0.1:{}/door", port_);
}

}  // namespace boxkiln::testing
