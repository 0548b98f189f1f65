// Reads of memory that may not be there, or may not be touched.

#include "platform/memory.h"

#include <gtest/gtest.h>

#include <fstream>
#include <string>

namespace whoholds::platform {
namespace {

TEST(GuessedMemoryTest, ReadsWhatIsThereAndNothingElse) {
  const uint64_t original = 42;
  uint64_t copy = 0;
  EXPECT_TRUE(ReadGuessedMemory(Range::At(&original, sizeof original), &copy));
  EXPECT_EQ(copy, original);
  EXPECT_FALSE(ReadGuessedMemory(Range::Of(8, sizeof copy), &copy));
}

// Most kernels map their clock's data as they do a device's registers.
TEST(GuessedMemoryTest, LeavesADeviceAlone) {
  std::ifstream mappings("/proc/self/smaps");
  uint64_t address = 0;
  for (std::string line; std::getline(mappings, line);) {
    if (line.find('-') < line.find(' ')) address = std::stoull(line, nullptr, 16);
    if (!line.starts_with("VmFlags: rd") || line.find(" io ") == std::string::npos) continue;
    uint64_t copy = 0;
    EXPECT_FALSE(ReadGuessedMemory(Range::Of(address, sizeof copy), &copy));
    return;
  }
  GTEST_SKIP() << "no mapping of this process is a device's";
}

}  // namespace
}  // namespace whoholds::platform
