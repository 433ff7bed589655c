#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "lower/resolved_model.h"

namespace burnish::lower {
namespace {

constexpr const char* kPage = "../docs/reference/operators.md";
constexpr std::string_view kMarker = "<!-- The rest is generated; adding-an-operator.md says how. -->\n";

/// `summary` ends the sentence that counts the operators.
std::string tables_of(std::string_view wanted, const std::string& summary) {
  std::map<std::string_view, std::array<std::string, 2>> families;
  std::map<std::string_view, std::string> notes;
  const auto append = [](std::string& list, std::string_view name) { (list += list.empty() ? "" : ", ") += name; };
  int count = 0;
  for (const auto& [key, op] : operators()) {
    const auto [domain, name] = key;
    if (domain != wanted) continue;
    ++count;
    append(families[op.family][op.traits.differentiable ? 0 : 1], name);
    if (!op.traits.note.empty()) append(notes[op.traits.note], name);
  }
  std::string text = fmt::format("\nThese {} operators{}\n\n", count, summary);
  text += "| Family | Run, and pass gradients on | Run, and stop gradients |\n|-|-|-|\n";
  for (const auto& [family, lists] : families) text += fmt::format("| {} | {} | {} |\n", family, lists[0], lists[1]);
  text += "\n| Operators | Note |\n|-|-|\n";
  for (const auto& [note, names] : notes) text += fmt::format("| {} | {} |\n", names, note);
  return text;
}

std::string operator_tables() {
  return tables_of(kDefaultDomain.name, fmt::format(", and Constant, run at opsets 1 to {}.", kNewestOpset)) +
         "\n### com.microsoft\n" + tables_of("com.microsoft", " run at opset 1.");
}

TEST(OperatorTable, ThePageIsCurrent) {
  std::stringstream file;
  file << std::ifstream(kPage).rdbuf();
  const std::string page = file.str();
  const size_t marker = page.find(kMarker);
  ASSERT_NE(marker, std::string::npos);
  const std::string current = page.substr(0, marker + kMarker.size()) + operator_tables();
  if (std::getenv("BURNISH_UPDATE_DOCS") != nullptr) {
    std::ofstream(kPage) << current;
    GTEST_SKIP() << "wrote " << kPage;
  }
  EXPECT_EQ(page, current) << "run this test with BURNISH_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace burnish::lower
