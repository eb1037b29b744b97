#include "command.h"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <sstream>

#include "base/fail.h"
#include "base/version.h"
#include "console.h"

namespace boxkiln::cli {
namespace {

constexpr const char* kDescription =
    "Boxkiln turns a trained detector into an engine, and runs it from image to boxes.";
constexpr const char* kFooter =
    "MODEL is an ONNX, UFF or engine file, or hf://OWNER/NAME[/FILE].\n"
    "`boxkiln COMMAND --help` lists a command's options.\n"
    "Exit status: 0 success; 1 a check or some inputs failed; 2 bad input; 3 a system fault.";

void check_command_name(const std::string& word, const std::vector<CommandEntry>& commands,
                        const std::string& program) {
  std::vector<std::string> names;
  for (const CommandEntry& entry : commands) names.push_back(entry.name);
  if (word == "-h" || word == "--help" || word == "--version" || std::ranges::count(names, word) > 0) return;
  fail_input("{}; the commands are {} (see {} --help)",
             word.empty() ? "give a command" : text("there is no command '{}'", word), join(names), program);
}

/// CLI11 takes "[a,b]" for a list, unless every letter is doubled. A folder may have such a name.
std::string escaped_if_a_file(const std::string& word) {
  if (!word.starts_with('[') || !word.ends_with(']') || ::access(word.c_str(), F_OK) != 0) return word;
  std::string doubled;
  for (const char letter : word) doubled.append(2, letter);
  return doubled;
}

}  // namespace

void Arguments::positional(const std::string& name, std::string& value, const std::string& help) {
  app_.add_option(name, value, help)->required()->option_text(" ");
}

void Arguments::positional(const std::string& name, std::vector<std::string>& values,
                           const std::string& help) {
  const auto keep = [&values](const CLI::results_t& results) {
    values = results;
    return true;
  };
  app_.add_option(name, keep, help)->required()->expected(1, -1)->allow_extra_args()->option_text(" ");
}

void Arguments::option(const std::string& names, const std::string& placeholder, const std::string& help,
                       const Take& take, Values values) {
  const auto take_all = [name = names.substr(names.rfind(',') + 1), take](const CLI::results_t& results) {
    for (const std::string& value : results) {
      if (value.empty()) fail_input("{}: its value is empty", name);
      with_subject(name, [&] { take(value); });
    }
    return true;
  };
  CLI::Option* option = app_.add_option(names, take_all, help)->option_text(placeholder)->group(group_);
  if (values == Values::required) option->required();
  if (values == Values::repeated) option->take_all();
  if (values == Values::list) option->expected(1, -1)->allow_extra_args();
  if (values == Values::triple) option->type_size(3)->delimiter(',');
}

void Arguments::flag(const std::string& names, bool& value, const std::string& help) {
  app_.add_flag(names, value, help)->group(group_);
}

void Arguments::example(const std::string& line) {
  app_.footer("Example: " + line);
}

std::vector<CommandEntry> Command::forms() const {
  return {};
}

std::vector<OptionEntry> options_of(Command& command) {
  CLI::App app;
  Arguments arguments(app);
  command.declare(arguments);
  std::vector<OptionEntry> entries;
  for (const CLI::Option* option : app.get_options()) {
    OptionEntry& entry = entries.emplace_back();
    for (const std::string& name : option->get_snames()) entry.names.push_back("-" + name);
    for (const std::string& name : option->get_lnames()) entry.names.push_back("--" + name);
    entry.placeholder = option->get_positional() ? option->get_name() : option->get_option_text();
    entry.help = option->get_description();
  }
  return entries;
}

Command* parse_command_line(const Words& words, const std::vector<CommandEntry>& commands,
                            const std::string& program) {
  const std::string word = words.empty() ? "" : words[0];
  check_command_name(word, commands, program);
  CLI::App app(kDescription, program);
  app.set_version_flag("--version", text("boxkiln {} (build {})", version(), build_id()));
  app.footer(kFooter)->require_subcommand(1);
  app.get_formatter()->enable_footer_formatting(false);
  Command* chosen = nullptr;
  for (const CommandEntry& entry : commands) {
    Arguments arguments(*app.add_subcommand(entry.name, entry.summary)->group("COMMANDS"));
    if (entry.name != word) continue;
    chosen = entry.command.get();
    if (chosen->take_words({words.begin() + 1, words.end()})) return chosen;
    chosen->declare(arguments);
  }
  try {
    Words reversed;
    std::transform(words.rbegin(), words.rend(), std::back_inserter(reversed), escaped_if_a_file);
    app.parse(std::move(reversed));
  } catch (const CLI::Success& request) {
    std::ostringstream help;
    app.exit(request, help);
    print_lines(help.str());
    return nullptr;
  } catch (const CLI::ParseError& error) {
    fail_input("{} (see {} {}--help)", error.what(), program, chosen != nullptr ? word + " " : "");
  }
  return chosen;
}

}  // namespace boxkiln::cli
