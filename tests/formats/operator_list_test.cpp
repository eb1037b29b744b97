#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "formats/onnx/node_reader.h"
#include "support/corpus.h"

namespace boxkiln::testing {
namespace {

constexpr std::string_view kMarker = "<!-- What follows is generated: see developing.md. -->\n";

/// Each of those has a twin in a domain of its own, and a page of its own.
bool is_custom(const std::string& name) {
  return name.find("::") != std::string::npos || onnx::all_importers().contains("mmdeploy::" + name);
}

std::string generated_part() {
  std::string rows;
  std::string others;
  std::size_t line_start = 0;
  int count = 0;
  for (const auto& [name, support] : onnx::all_importers()) {
    if (is_custom(name)) continue;
    ++count;
    if (!support.limits.empty()) {
      rows += text("| `{}` | {} |\n", name, support.limits);
      continue;
    }
    const bool breaks = others.size() - line_start > 90;
    if (breaks) line_start = others.size();
    others += text("{}`{}`", others.empty() ? "" : breaks ? ",\n" : ", ", name);
  }
  return text(
      "\n## The list\n\n{} operators, in opsets {} to {}.\n\n| Operator | Limits |\n|---|---|\n{}\n"
      "With no limits of their own:\n\n{}.\n",
      count, onnx::kOldestOpset, onnx::kNewestOpset, rows, others);
}

TEST(OperatorList, IsCurrentInTheDocs) {
  const std::string path = source_path("docs/operators.md");
  if (!std::filesystem::exists(source_path("docs"))) GTEST_SKIP() << "no sources at " << source_path("");
  const std::string page = read_file(path);
  const std::size_t marker = page.find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string wanted = page.substr(0, marker + kMarker.size()) + generated_part();
  if (std::getenv("BOXKILN_REWRITE_DOCS") != nullptr) write_file(path, wanted);
  EXPECT_EQ(read_file(path), wanted) << "run this test with BOXKILN_REWRITE_DOCS=1";
}

}  // namespace
}  // namespace boxkiln::testing
