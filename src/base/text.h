#pragma once

#include <fmt/base.h>

#include <string>
#include <string_view>
#include <vector>

namespace boxkiln {

std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

/// fmt::format, without compiling all of fmt into every file.
template <class... Args>
std::string text(fmt::format_string<Args...> pattern, Args&&... arguments) {
  return format_arguments(pattern.get(), fmt::make_format_args(arguments...));
}

/// "1, 2, 3" for a range of numbers or strings.
template <class Range>
std::string join(const Range& items, const char* separator = ", ") {
  std::string joined;
  const char* before = "";
  for (const auto& item : items) {
    joined += text("{}{}", before, item);
    before = separator;
  }
  return joined;
}

/// At each separator, keeping empty parts.
inline std::vector<std::string> split(std::string_view value, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : value) {
    if (letter == separator) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  return parts;
}

}  // namespace boxkiln
