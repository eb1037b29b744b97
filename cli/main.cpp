#include <algorithm>
#include <csignal>
#include <new>

#include "base/check_failure.h"
#include "command.h"
#include "console.h"

namespace boxkiln::cli {

std::vector<CommandEntry> all_commands() {
  std::vector<CommandEntry> commands;
  for (const auto make :
       {build_command, detect_command, run_command, verify_command, eval_command, bench_command,
        inspect_command, convert_command, compat_command, doctor_command, completion_command}) {
    commands.push_back(make());
  }
  return commands;
}

ExitStatus run_command_line(const Words& words) {
  const std::vector<CommandEntry> commands = all_commands();
  Command* command = parse_command_line(words, commands);
  return command != nullptr ? command->run() : kSuccess;
}

namespace {

ExitStatus run(int argc, char** argv) {
  try {
    return run_command_line({argv + std::min(argc, 1), argv + argc});
  } catch (const CheckFailure& failure) {
    print_error(failure.what());
    return kCheckFailed;
  } catch (const Error& error) {
    print_error(error.what());
    return error.kind() == ErrorKind::system ? kSystemFault : kBadInput;
  } catch (const std::bad_alloc&) {
    print_error("out of memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return kSystemFault;
}

}  // namespace
}  // namespace boxkiln::cli

int main(int argc, char** argv) {
  // A file size limit is then a failed write, which leaves no partial file, instead of a kill.
  std::signal(SIGXFSZ, SIG_IGN);
  const int status = boxkiln::cli::run(argc, argv);
  boxkiln::cli::clear_progress();
  return status;
}
