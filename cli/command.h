#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace boxkiln::cli {

using Words = std::vector<std::string>;

enum ExitStatus { kSuccess, kCheckFailed, kBadInput, kSystemFault };

/// Declares a command's arguments. It keeps CLI11, which is slow to compile, in one file.
class Arguments {
 public:
  /// Given each value in turn. It may throw; the option's name is put before the message.
  using Take = std::function<void(const std::string&)>;
  enum class Values {
    one,
    required,
    repeated,  ///< One each time that the option is given.
    list,      ///< As many as follow it.
    triple,    ///< Three, with spaces or commas between.
  };

  explicit Arguments(CLI::App& app) : app_(app) {}

  /// Heads the options that follow, in the help.
  void group(std::string title) { group_ = std::move(title); }
  void positional(const std::string& name, std::string& value, const std::string& help);
  void positional(const std::string& name, std::vector<std::string>& values, const std::string& help);
  void option(const std::string& names, const std::string& placeholder, const std::string& help,
              const Take& take, Values values = Values::one);
  void flag(const std::string& names, bool& value, const std::string& help);
  void example(const std::string& line);

 private:
  CLI::App& app_;
  std::string group_ = "OPTIONS";
};

inline Arguments::Take store_in(std::string& target) {
  return [&target](const std::string& value) { target = value; };
}

inline Arguments::Take append_to(std::vector<std::string>& target) {
  return [&target](const std::string& value) { target.push_back(value); };
}

struct CommandEntry;

class Command {
 public:
  virtual ~Command() = default;
  /// A command with a syntax of its own keeps the words after its name, and returns true.
  virtual bool take_words(const Words& /*words*/) { return false; }
  virtual void declare(Arguments& /*arguments*/) {}
  /// The commands below this one, if it has any.
  virtual std::vector<CommandEntry> forms() const;
  virtual ExitStatus run() = 0;
};

struct CommandEntry {
  std::string name;
  std::string summary;
  std::unique_ptr<Command> command;
};

CommandEntry build_command();
CommandEntry detect_command();
CommandEntry run_command();
CommandEntry verify_command();
CommandEntry eval_command();
CommandEntry bench_command();
CommandEntry inspect_command();
CommandEntry convert_command();
CommandEntry compat_command();
CommandEntry doctor_command();
CommandEntry completion_command();
std::vector<CommandEntry> all_commands();

struct OptionEntry {
  Words names;              ///< With their dashes; none for a positional argument.
  std::string placeholder;  ///< Empty for a flag.
  std::string help;
};

/// What the command declares.
std::vector<OptionEntry> options_of(Command& command);

/// The command to run, with its arguments taken; null once help or the version has been printed.
Command* parse_command_line(const Words& words, const std::vector<CommandEntry>& commands,
                            const std::string& program = "boxkiln");

/// Runs the words that follow the program's name.
ExitStatus run_command_line(const Words& words);

}  // namespace boxkiln::cli
