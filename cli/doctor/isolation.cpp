#include "isolation.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/fail.h"

namespace boxkiln::cli {
namespace {

/// A driver that is not kept loaded takes several seconds to start each GPU.
constexpr int kPatienceSeconds = 30;
// An answer is one of these, then its text, then a null.
constexpr char kResult = '+';
constexpr char kFailure = '-';

[[noreturn]] void answer_on(int pipe, const std::function<std::string()>& action) {
  const rlimit no_core_file{};
  ::setrlimit(RLIMIT_CORE, &no_core_file);
  // What a library prints must not pass for results.
  ::dup2(STDERR_FILENO, STDOUT_FILENO);
  std::string answer;
  try {
    answer = kResult + action();
  } catch (const std::exception& error) {
    answer = kFailure + std::string(error.what());
  }
  ::dprintf(pipe, "%s%c", answer.c_str(), '\0');
  ::_exit(0);
}

/// False if it stays silent for too long.
bool read_answer(int pipe, std::string& answer) {
  std::array<char, 4096> buffer{};
  while (!answer.ends_with('\0')) {
    pollfd waiting{pipe, POLLIN};
    if (::poll(&waiting, 1, kPatienceSeconds * 1000) == 0) return false;
    const ssize_t count = ::read(pipe, buffer.data(), buffer.size());
    if (count <= 0) break;
    answer.append(buffer.data(), count);
  }
  return true;
}

}  // namespace

std::string run_isolated(const std::function<std::string()>& action) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("cannot make a pipe: {}", std::strerror(errno));
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child == 0) answer_on(ends[1], action);
  ::close(ends[1]);
  std::string answer;
  const bool in_time = read_answer(ends[0], answer);
  ::close(ends[0]);
  if (child < 0) fail_system("cannot start a process to try it in");
  if (!in_time) {
    // No waiting: one that is stuck in a driver does not end even now.
    ::kill(child, SIGKILL);
    fail_system("it did not answer in {} s", kPatienceSeconds);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  if (!answer.ends_with('\0')) {
    if (WIFSIGNALED(status)) fail_system("it crashed ({})", ::strsignal(WTERMSIG(status)));
    fail_system("it ended the process, with status {}", WEXITSTATUS(status));
  }
  std::string contents = answer.substr(1, answer.size() - 2);
  if (answer[0] == kFailure) fail_system("{}", contents);
  return contents;
}

}  // namespace boxkiln::cli
