#pragma once

#include <gtest/gtest.h>

#include <string>

namespace boxkiln::testing {

/// A path inside the sources that the tests were built from.
std::string source_path(const std::string& relative);
/// A path inside the corpus: $BOXKILN_CORPUS, or ../shared/corpus beside the sources.
std::string corpus_path(const std::string& relative);
bool corpus_exists();
bool running_in_ci();

}  // namespace boxkiln::testing

#define REQUIRE_CORPUS()                                                    \
  if (!::boxkiln::testing::corpus_exists()) {                               \
    if (::boxkiln::testing::running_in_ci())                                \
      FAIL() << "no corpus at " << ::boxkiln::testing::corpus_path("");     \
    GTEST_SKIP() << "no corpus at " << ::boxkiln::testing::corpus_path(""); \
  }
