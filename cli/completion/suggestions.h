#pragma once

#include "../command.h"

namespace boxkiln::cli {

struct Suggestions {
  struct Word {
    std::string text;
    std::string help;
  };

  std::vector<Word> words;
  std::string paths = "none";  ///< Or "files" or "folders", which the shell lists itself.
};

/// What may come in place of the last of the words that follow the program's name. Of "--option=value", that
/// is the value alone.
Suggestions suggest(const Words& typed);

}  // namespace boxkiln::cli
