// The tracker's parts over a real recording and a scripted machine: time stands still until a test
// moves it, and resident memory is what the test says.
#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <string>

#include "platform/exclusive.h"
#include "platform/process.h"
#include "recording/reader.h"
#include "tracker/blocks/block_table.h"
#include "tracker/context.h"
#include "tracker/copies/provenance.h"

namespace whoholds::tracker {

// Every page is resident, and a read copies the test's own memory.
class ScriptedMachine final : public Machine {
 public:
  MachineTime Now() override { return now; }
  uint64_t ProcessorTime() override { return now.count(); }
  std::optional<platform::ProcessMemory> ReadProcessMemory() override {
    return platform::ProcessMemory{
        .private_bytes = resident, .file = code, .high_water = HighWaterHint()};
  }
  uint64_t HighWaterHint() override { return high_water = std::max(high_water, resident + code); }
  platform::MemoryLimit TightestLimit() override { return limit; }
  platform::Residency ResidencyOf(Range addresses, platform::Residency::Probe /*probe*/) override {
    return platform::Residency(addresses);
  }
  bool Read(std::span<const Range> pieces, void* out) override {
    for (auto* at = static_cast<char*>(out); const Range piece : pieces) {
      std::memcpy(at, reinterpret_cast<const void*>(piece.begin), piece.size());
      at += piece.size();
    }
    return true;
  }
  std::vector<platform::Region> ListRegions() override { return {}; }
  uint64_t HeapBreak() override { return 0; }
  uint64_t OwnBytes() override { return 0; }

  MachineTime now{kSecond};
  uint64_t resident = 0;
  uint64_t code = 0;
  uint64_t high_water = 0;
  platform::MemoryLimit limit;
};

// Runs `test` where the tracker may run, with a folder for its recordings.
inline void InsideTheLibrary(absl::FunctionRef<void(const std::string& folder)> test) {
  const std::string folder =
      testing::TempDir() + "whoholds-tracker-" + std::to_string(platform::ProcessId());
  ASSERT_TRUE(platform::InitExclusive());
  platform::RunExclusive([&](const platform::Entry& /*entry*/) { test(folder); });
  std::filesystem::remove_all(folder);
}

inline recording::Recording ReadBack(const recording::Writer& writer) {
  return *recording::ParseRecording(
      {reinterpret_cast<const char*>(&writer.header()), writer.header().committed});
}

inline recording::EffortRecord EffortOf(const recording::Writer& writer, Job job) {
  for (const auto& [record, tail] : ReadBack(writer).All<recording::EffortRecord>()) {
    if (record.job == job) return record;
  }
  return {};
}

struct Tables {
  explicit Tables(recording::Options options) : context(std::move(options), machine) {}

  // As the start of an event does.
  ProgramTime Wait(Nanoseconds time) {
    machine.now = machine.now + time;
    const ProgramTime now = context.clock.Now();
    context.governor.SetRunTime(now.Since(context.opened));
    return now;
  }

  ScriptedMachine machine;
  Context context;
  PointerFilter filter;
  BlockTable blocks{context, filter};
  FileTable files{context};
  Provenance provenance{context, files};
};

inline void WithTables(recording::Options options, absl::FunctionRef<void(Tables&)> test) {
  InsideTheLibrary([&](const std::string& folder) {
    options.output = folder;
    const auto tables = std::make_unique<Tables>(options);
    ASSERT_EQ(tables->context.Open("host"), 0);
    test(*tables);
    tables->context.writer.Close();
  });
}

// For made-up addresses: no gap between two copies is bridged, and no bytes are read.
inline void WithTables(absl::FunctionRef<void(Tables&)> test) {
  WithTables({.min_size = 0}, [&](Tables& tables) {
    tables.context.can_compare = false;
    test(tables);
  });
}

}  // namespace whoholds::tracker
