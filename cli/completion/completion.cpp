#include <optional>

#include "../console.h"
#include "base/embedded_file.h"
#include "base/fail.h"
#include "suggestions.h"

namespace boxkiln {
std::span<const EmbeddedFile> completion_scripts();
}

namespace boxkiln::cli {
namespace {

/// The scripts know no options: at each Tab they ask `boxkiln completion --words WORD...`. Its first line
/// says which paths fit, and each other has a word, a space and its help.
class Completion final : public Command {
 public:
  bool take_words(const Words& words) override {
    if (!words.empty() && words[0] == "--words") typed_.emplace(words.begin() + 1, words.end());
    return typed_.has_value();
  }

  void declare(Arguments& arguments) override {
    arguments.positional("bash|zsh|fish", shell_, "The shell to print a script for");
    arguments.example("source <(boxkiln completion bash)");
  }

  ExitStatus run() override {
    if (typed_) {
      const Suggestions found = suggest(*typed_);
      print(found.paths);
      for (const Suggestions::Word& word : found.words) print(word.text + ' ' + word.help);
      return kSuccess;
    }
    for (const EmbeddedFile& script : completion_scripts()) {
      if (script.name != "boxkiln." + shell_) continue;
      print(script.contents.substr(0, script.contents.size() - 1));
      return kSuccess;
    }
    fail_input("there is no completion for '{}': use bash, zsh or fish", shell_);
  }

 private:
  std::string shell_;
  std::optional<Words> typed_;
};

}  // namespace

CommandEntry completion_command() {
  return {"completion", "Print a script that lets a shell complete commands and options",
          std::make_unique<Completion>()};
}

}  // namespace boxkiln::cli
