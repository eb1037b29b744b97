#include "support/corpus.h"

#include <cstdlib>
#include <filesystem>

namespace boxkiln::testing {

std::string source_path(const std::string& relative) {
  return BOXKILN_SOURCE_DIR "/" + relative;
}

std::string corpus_path(const std::string& relative) {
  const char* chosen = std::getenv("BOXKILN_CORPUS");
  return (chosen != nullptr ? chosen : source_path("../shared/corpus")) + "/" + relative;
}

bool corpus_exists() {
  return std::filesystem::is_directory(corpus_path("models"));
}

bool running_in_ci() {
  const char* flag = std::getenv("CI");
  return flag != nullptr && std::string(flag) == "true";
}

}  // namespace boxkiln::testing
