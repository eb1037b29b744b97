#include "suggestions.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "recipe/built_in.h"

namespace boxkiln::cli {
namespace {

/// Makes two words of "--option=value". bash makes three, or two while there is no value yet.
Words with_values_apart(const Words& typed) {
  Words words;
  for (const std::string& word : typed) {
    const std::size_t equals = word.find('=');
    if (word.starts_with("--") && equals != std::string::npos) {
      words.insert(words.end(), {word.substr(0, equals), word.substr(equals + 1)});
    } else if (word != "=" || words.empty() || !words.back().starts_with("--")) {
      words.push_back(word);
    } else if (&word == &typed.back()) {
      words.emplace_back();
    }
  }
  return words;
}

bool is_number(const std::string& placeholder) {
  return placeholder.size() <= 2 || placeholder == "SIZE" || placeholder.starts_with("[") ||
         placeholder.find(',') != std::string::npos;
}

/// By a placeholder such as "auto|cpu|cuda[:N]" or "PRESET|FILE.json".
void add_values(const std::string& placeholder, Suggestions& found) {
  const auto add = [&](const Words& words) {
    for (const std::string& word : words) found.words.push_back({word});
  };
  for (const std::string& choice : split(placeholder, '|')) {
    if (std::islower(static_cast<unsigned char>(choice[0])) ||
        std::isdigit(static_cast<unsigned char>(choice[0]))) {
      add({choice.substr(0, choice.find('['))});
    } else if (choice == "PRESET") {
      add(names_of(recipe_presets()));
    } else if (choice == "SET") {
      add(names_of(label_sets()));
    } else if (choice == "DIR") {
      found.paths = "folders";
    } else if (!is_number(choice)) {
      found.paths = "files";
    }
  }
}

Suggestions suggest_arguments(Command& command, const std::string& previous, const std::string& current) {
  const std::vector<OptionEntry> options = options_of(command);
  Suggestions found;
  for (const OptionEntry& option : options) {
    if (option.placeholder.empty() || std::ranges::count(option.names, previous) == 0) continue;
    add_values(option.placeholder, found);
    return found;
  }
  const bool has_positionals = std::ranges::count(options, Words{}, &OptionEntry::names) > 0;
  for (const OptionEntry& option : options) {
    if (current.starts_with('-') || !has_positionals) {
      for (const std::string& name : option.names) found.words.push_back({name, option.help});
    } else if (option.names.empty()) {
      add_values(option.placeholder, found);
    }
  }
  return found;
}

Suggestions suggest_among(const std::vector<CommandEntry>& commands, std::span<const std::string> words) {
  Suggestions found;
  for (const CommandEntry& entry : commands) {
    if (words.size() == 1) {
      found.words.push_back({entry.name, entry.summary});
    } else if (entry.name == words[0]) {
      const std::vector<CommandEntry> forms = entry.command->forms();
      return forms.empty() ? suggest_arguments(*entry.command, words[words.size() - 2], words.back())
                           : suggest_among(forms, words.subspan(1));
    }
  }
  if (words.size() == 1 && words[0].starts_with('-')) found.words = {{"--help"}, {"--version"}};
  return found;
}

}  // namespace

Suggestions suggest(const Words& typed) {
  const Words words = typed.empty() ? Words{""} : with_values_apart(typed);
  Suggestions found = suggest_among(all_commands(), words);
  std::erase_if(found.words,
                [&](const Suggestions::Word& word) { return !word.text.starts_with(words.back()); });
  return found;
}

}  // namespace boxkiln::cli
