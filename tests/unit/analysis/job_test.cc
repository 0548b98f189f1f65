#include <gtest/gtest.h>

#include <map>
#include <string>

#include "analysis/analyze.h"
#include "platform/memory_limit.h"
#include "recording/format/job_format.h"
#include "recording/format/series.h"
#include "recording/format/tree_format.h"
#include "recording/writer.h"

namespace whoholds::recording {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;

struct Files {
  std::map<std::string, std::string> texts = {
      {"/proc/meminfo", "MemTotal:  1048576 kB\nMemFree: 1 kB\nMemAvailable:  524288 kB\n"},
      {"/proc/vmstat", "pgfault 9\noom_kill 7\n"}};

  std::string operator()(const std::string& path) const {
    return texts.contains(path) ? texts.at(path) : "";
  }
};

TEST(MemoryLimitTest, WithoutACgroupItIsTheMachines) {
  const Files files;
  const platform::MemoryLimits limits(files);
  EXPECT_EQ(limits.Tightest(files).limit, kGiB);
  EXPECT_EQ(limits.Tightest(files).used, kGiB / 2);
  EXPECT_FALSE(limits.Tightest(files).is_cgroup);
  EXPECT_EQ(limits.Kills(files), 7);
}

TEST(MemoryLimitTest, AnOuterGroupsLimitCountsWithoutItsCache) {
  Files files;
  files.texts.insert({{"/proc/self/cgroup", "0::/job/step\n"},
                      {"/sys/fs/cgroup/job/step/memory.max", "max\n"},
                      {"/sys/fs/cgroup/job/step/memory.events", "low 0\noom 3\noom_kill 2\n"},
                      {"/sys/fs/cgroup/job/memory.max", "1000\n"},
                      {"/sys/fs/cgroup/job/memory.current", "990\n"},
                      {"/sys/fs/cgroup/job/memory.stat", "inactive_file 100\nactive_file 40\n"}});
  const platform::MemoryLimits limits(files);
  EXPECT_EQ(limits.Tightest(files).limit, 1000);
  EXPECT_EQ(limits.Tightest(files).used, 850);
  EXPECT_EQ(limits.Kills(files), 2);
}

TEST(MemoryLimitTest, AContainersOldGroupIsMountedAtTheRoot) {
  Files files;
  files.texts.insert({{"/proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n0::/\n"},
                      {"/sys/fs/cgroup/memory/memory.limit_in_bytes", "2000\n"},
                      {"/sys/fs/cgroup/memory/memory.usage_in_bytes", "1500\n"}});
  EXPECT_EQ(platform::MemoryLimits(files).Tightest(files).Room(), 500);
}

TEST(SeriesTest, ThinsEvenlyAndKeepsTheHighest) {
  std::array<TimelineSample, 64> samples{};
  uint64_t count = 0;
  uint64_t interval = 1;
  for (uint64_t time = 0; time < 100'000; ++time)
    AddSample({MachineTime(time), {time == 777 ? 99U : time % 7}}, samples, count, interval);
  ASSERT_GE(count, 32);
  EXPECT_EQ(samples[0].time.count(), 777);
  for (uint64_t i = 1; i < count; ++i) EXPECT_EQ(samples[i].time.count() / interval, i);
}

template <typename Record>
void Add(Recording& recording, const Record& record, std::string_view tail = {}) {
  recording.others[Record::kType].emplace_back(BytesOf(&record, 1), tail);
}

Recording Image(const std::string& host, int64_t pid, uint64_t started) {
  Recording image{.path = host + "/" + std::to_string(pid), .host = host};
  image.header = {.pid = pid,
                  .started = MachineTime(started),
                  .last_event = ProgramTime(started + (10 * kSecond)),
                  .ending = Ending::kExit};
  image.codes[CodeId{1}] = {"main", "/app/a.py"};
  for (const uint32_t id : {1, 2}) image.stacks[StackId{id}].python = {{CodeId{1}, 6 + id}};
  return image;
}

// 32 MiB of one file, held throughout.
Recording Loader(const std::string& host, int64_t pid, uint64_t started) {
  Recording image = Image(host, pid, started);
  image.files[FileId{1}] = {.path = "/data/table", .size = 32 * kMiB};
  FingerprintRecord load{.size = 32 * kMiB,
                         .born = MachineTime(started),
                         .stack = StackId{1},
                         .file = FileId{1},
                         .exact = 1};
  load.hashes.fill(5);
  Add(image, load);
  return image;
}

TEST(JobTest, OneFileOnTwoHostsIsNoCopy) {
  EXPECT_EQ(analysis::Analyze({{Loader("a", 1, 0), Loader("a", 2, 0)}}, kMiB).findings.size(), 1);
  EXPECT_TRUE(analysis::Analyze({{Loader("a", 1, 0), Loader("b", 2, 0)}}, kMiB).findings.empty());
}

TEST(JobTest, HostsWithOnePidAndClocksFarApartStillMerge) {
  std::vector<Recording> recordings;
  for (const uint32_t rank : {0, 1}) {
    const std::string host = rank == 0 ? "a" : "b";
    const uint64_t boot = rank * 5000 * kSecond;
    Recording image = Image(host, 7, boot + kSecond);
    Add(image, RankRecord{{.source = 1, .number = rank}});
    image.copy_sites = {{.copy_stack = StackId{1},
                         .destination_stack = StackId{1},
                         .source_stack = StackId{2},
                         .evidence = kSampled,
                         .lasting = {32 * kMiB, 1, ProgramTime(boot + kSecond),
                                     ProgramTime(boot + (2 * kSecond))}}};
    Recording tree{.path = host + "/tree", .host = host};
    const TimelineSample sample{MachineTime(boot + (2 * kSecond)), {kGiB}};
    Add(tree,
        TreeRecord{
            .wall_offset = (9000 * kSecond) - boot, .started = MachineTime(boot), .finished = 1},
        BytesOf(&sample, 1));
    recordings.insert(recordings.end(), {image, tree});
  }
  const analysis::Report report = analysis::Analyze(recordings, kMiB);
  ASSERT_EQ(report.findings.size(), 1);
  EXPECT_EQ(report.findings[0].ranks, (std::vector<int64_t>{0, 1}));
  EXPECT_EQ(report.findings[0].bytes, 64 * kMiB);
  EXPECT_EQ(report.peak.private_bytes, 2 * kGiB);
  EXPECT_EQ(report.peak_seconds, 2);
}

TEST(JobTest, PinnedCopiesOfBatchesJoinTheirSegments) {
  Recording worker = Image("a", 2, kSecond);
  Recording trainer = Image("a", 1, 0);
  Add(worker,
      SegmentSiteRecord{.stack = StackId{1}, .count = 1, .segments = {{{42, MachineTime(5)}}}});
  Add(trainer,
      SegmentSiteRecord{.stack = StackId{1}, .count = 1, .segments = {{{42, MachineTime(6)}}}});
  trainer.copy_sites = {{.copy_stack = StackId{2},
                         .source_stack = StackId{1},
                         .source_memory = Memory::kShared,
                         .destination_memory = Memory::kPinned,
                         .total_bytes = kMiB}};
  const analysis::Report report = analysis::Analyze({{trainer, worker}}, kMiB);
  ASSERT_EQ(report.segments.size(), 1);
  EXPECT_EQ(report.segments[0].received_by, std::vector<std::string>{"main"});
  EXPECT_EQ(report.segments[0].pinned_bytes, kMiB);
  EXPECT_EQ(report.segments[0].sites.back().line, 8);
}

}  // namespace
}  // namespace whoholds::recording
