#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <set>
#include <string>

namespace burnish::testing {

/// A test with an empty folder of its own.
class InScratchFolder : public ::testing::Test {
 protected:
  InScratchFolder() {
    std::string pattern = ::testing::TempDir() + "burnish XXXXXX";
    folder_ = mkdtemp(pattern.data());
  }
  ~InScratchFolder() override { std::filesystem::remove_all(folder_); }

  std::filesystem::path at(const std::string& name) const { return folder_ / name; }

  std::set<std::string> listing() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_)) names.insert(entry.path().filename());
    return names;
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace burnish::testing
