#pragma once

#include <cctype>
#include <string>

namespace boxkiln {

inline std::string lower_case(std::string words) {
  for (char& letter : words) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return words;
}

}  // namespace boxkiln
