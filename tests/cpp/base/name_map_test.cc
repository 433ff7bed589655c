#include "base/name_map.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace burnish {
namespace {

TEST(NameMap, AgreesWithAnOrderedMap) {
  std::mt19937 random(1);
  for (const size_t expected : {0, 7, 4000}) {
    NameMap<int> map(expected);
    std::map<std::string, int> reference;
    for (int step = 0; step < 5000; ++step) {
      std::string name(random() % 8, '\0');
      for (char& letter : name) letter = static_cast<char>(random() % 3);
      const int* found = map.find(name);
      ASSERT_EQ(found != nullptr ? *found : -1, reference.contains(name) ? reference[name] : -1);
      if (random() % 2 == 0) continue;
      ASSERT_EQ(map[name] += step, reference[name] += step);
      ASSERT_EQ(map.size(), reference.size());
    }
  }
}

}  // namespace
}  // namespace burnish
