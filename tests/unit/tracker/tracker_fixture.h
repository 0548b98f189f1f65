// The tracker's tables over a real recording, for tests that feed them made-up addresses.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <string>

#include "platform/exclusive.h"
#include "platform/process.h"
#include "tracker/blocks/block_table.h"
#include "tracker/copies/provenance.h"

namespace whoholds::tracker {

struct Tables {
  // No gap between two copies is bridged, and no bytes are read.
  Context context{.options = {.min_size = 0}, .can_compare = false};
  PointerFilter filter;
  BlockTable blocks{context, filter};
  FileTable files{context};
  Provenance provenance{context, files};
};

inline void WithTables(absl::FunctionRef<void(Tables&)> test) {
  const std::string folder =
      testing::TempDir() + "whoholds-tables-" + std::to_string(platform::ProcessId());
  ASSERT_TRUE(platform::InitExclusive());
  const auto tables = std::make_unique<Tables>();
  int error = 0;
  platform::RunExclusive([&](const platform::Entry& /*entry*/) {
    error = tables->context.writer.Open(folder, "a", {.pid = platform::ProcessId()});
    if (error != 0) return;
    test(*tables);
    tables->context.writer.Close();
  });
  EXPECT_EQ(error, 0);
  std::filesystem::remove_all(folder);
}

}  // namespace whoholds::tracker
