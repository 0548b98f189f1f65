#include "analysis/account/object_rows.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "analysis/account/origins.h"
#include "analysis/detectors/shared/group_lines.h"
#include "analysis/policy.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

using recording::CountedGroupRecord;

struct Group {
  CountedGroupRecord record;
  std::vector<std::string> texts;  // The path, then the types.
  uint64_t bytes = 0;              // At the tally, with the data of its arrays and tensors.

  uint64_t OwnBytes() const {
    return Scaled(bytes, SaturatingSub(record.group.bytes, record.data_bytes), record.group.bytes);
  }
};

struct Census {
  MachineTime time;
  uint64_t small_bytes = 0;
  std::map<std::string, Group> groups;
};

std::vector<Census> ReadCensuses(Run& run, const Recording& image) {
  std::vector<Census> all;
  // What a forked child inherited is in its parent's rows.
  std::map<std::string, recording::ObjectGroup> inherited;
  for (const auto& [record, tail] : image.All<recording::InheritedGroupRecord>())
    inherited[std::string(tail.substr(
        std::min<size_t>(8 * size_t{record.sample_count}, tail.size())))] = record.group;
  uint32_t last = 0;
  for (const auto& [record, tail] : image.All<CountedGroupRecord>()) {
    if (record.census == 0) continue;
    if (std::exchange(last, record.census) != record.census) {
      Census next{record.group.time, record.small_bytes, {}};
      // Not every census goes through the libraries' globals.
      for (const auto& entry : all.empty() ? next.groups : all.back().groups) {
        if (entry.second.record.is_librarys != 0) next.groups.insert(entry);
      }
      all.push_back(std::move(next));
    }
    if (IsFromImport(run, image, record.group.lines)) continue;
    std::vector<std::string> texts = absl::StrSplit(std::string(tail), '\0');
    const std::string path = texts[0];
    const uint64_t bytes = std::min(record.group.bytes, 1024 * kGiB);
    const uint64_t own = SaturatingSub(bytes, inherited[path].bytes);
    if (own > policy::kAlikeCensuses.Of(bytes))
      all.back().groups[path] = {record, std::move(texts), own};
  }
  return all;
}

// The last one before the tally, unless a later one is of the same objects and names as many.
std::optional<size_t> BestCensus(const std::vector<Census>& all, MachineTime time,
                                 uint64_t small_bytes, const RunningCalls& running) {
  const auto named_bytes = [&](size_t i) {
    uint64_t bytes = 0;
    for (const auto& [path, group] : all[i].groups)
      bytes += running.MayHold(path) ? group.bytes : 0;
    return bytes;
  };
  const auto is_alike = [&](size_t i) {
    return std::max(all[i].small_bytes, small_bytes) - std::min(all[i].small_bytes, small_bytes) <=
           policy::kAlikeCensuses.Of(small_bytes);
  };
  size_t next = std::ranges::count_if(all, [&](const Census& each) { return each.time <= time; });
  std::optional<size_t> best = next > 0 ? std::optional(next - 1) : std::nullopt;
  for (; next < all.size() && is_alike(next); ++next) {
    if (!best ||
        named_bytes(next) + policy::kAlikeCensuses.Of(named_bytes(*best)) > named_bytes(*best))
      best = next;
  }
  return best;
}

void CarryForward(const Census& earlier, uint64_t small_bytes, Census& census) {
  const uint64_t since = SaturatingSub(small_bytes, census.small_bytes);
  const uint64_t before = SaturatingSub(census.small_bytes, earlier.small_bytes);
  for (auto& [path, group] : census.groups) {
    const auto was = earlier.groups.find(path);
    uint64_t growth =
        SaturatingSub(group.bytes, was != earlier.groups.end() ? was->second.bytes : 0);
    if (group.record.cut_short != 0) {
      // It has whatever no other group does, since it took all the time.
      group.bytes = small_bytes;
    } else if (group.record.is_librarys != 0) {
      growth = SaturatingSub(small_bytes, group.record.small_bytes);
      group.bytes +=
          Scaled(growth, std::min(group.bytes, group.record.small_bytes), group.record.small_bytes);
    } else {
      group.bytes += Scaled(since, std::min(growth, before), before);
    }
  }
}

class ObjectRows {
 public:
  ObjectRows(Run& run, const Recording& image, Drafts& drafts)
      : run_(run), image_(image), drafts_(drafts) {}

  void AddShares(const Tallied& tally) {
    for (const Share& share : tally.shares) {
      if (share.sort != Sort::kObjects) continue;
      const StackRef stack{&image_, share.stack};
      const bool is_start =
          share.stack != recording::StackId{} && run_.PythonFramesOf(stack).empty();
      if (share.detail == Detail::kInherited || is_start || ImportedPackage(run_, stack)) {
        AddByLine(run_, image_, share, share.bytes, drafts_);
      } else {
        left_.push_back(share);
      }
    }
  }

  void AddGroups(Census& census, std::optional<double> seconds) {
    const uint64_t measured = BytesLeft();
    uint64_t whole = 0;
    for (const auto& [path, group] : census.groups)
      whole += group.record.cut_short != 0 ? 0 : group.OwnBytes();
    uint64_t counted = whole;
    for (auto& [path, group] : census.groups) {
      if (group.record.cut_short == 0) continue;
      group.bytes = std::min(group.bytes, SaturatingSub(measured, counted));
      counted += group.OwnBytes();
    }
    // Objects' sizes are estimates, so a small difference is not somebody else's objects.
    const uint64_t given =
        measured <= counted + policy::kErrorOfCensus.Of(counted) ? measured : counted;
    for (const auto& [path, group] : census.groups)
      AddGroup(group, Scaled(group.OwnBytes(), given, counted), seconds);
    const uint64_t left = BytesLeft();
    for (Share& share : left_)
      share.bytes = Scaled(share.bytes, std::min(measured - given, left), left);
  }

  void AddRest() {
    for (const Share& share : left_) AddByLine(run_, image_, share, share.bytes, drafts_);
  }

 private:
  uint64_t BytesLeft() const {
    uint64_t bytes = 0;
    for (const Share& share : left_) bytes += share.bytes;
    return bytes;
  }

  void AddGroup(const Group& group, uint64_t bytes, std::optional<double> seconds) {
    const recording::ObjectGroup& counted = group.record.group;
    NameSmallBlocks(group, seconds);
    if (bytes == 0) return;
    Draft& draft = DraftFor(drafts_, {.what = Sort::kObjects, .estimated = true}, group.texts[0]);
    draft.row.bytes = bytes;
    draft.row.count = Scaled(counted.objects, group.bytes, counted.bytes);
    draft.row.holders = {group.texts[0]};
    draft.row.holders_seconds = seconds;
    for (size_t i = 1; i < std::min(group.texts.size(), group.record.bytes_by_type.size() + 1); ++i)
      draft.parts[group.texts[i]] +=
          Scaled(bytes, std::min(group.record.bytes_by_type[i - 1], counted.bytes), counted.bytes);
    for (const auto& [stack, pages] : counted.lines.arenas) {
      const Line& line = run_.LineOf({&image_, stack});
      if (pages == 0 || line.importing) continue;
      draft.stacks[{&image_, stack}] += pages;
      // What is left for the rows without a holder must not be that of this group's lines.
      for (Share& share : left_) {
        if (run_.LineOf({&image_, share.stack}).Key() != line.Key()) continue;
        const uint64_t part = std::min(bytes, share.bytes);
        bytes -= part;
        share.bytes -= part;
      }
    }
  }

  // The data of its small arrays and tensors is malloc's, and so in a row of small blocks.
  void NameSmallBlocks(const Group& group, std::optional<double> seconds) {
    const uint64_t data = SaturatingSub(group.bytes, group.OwnBytes());
    for (auto& [key, draft] : drafts_) {
      AccountRow& row = draft.row;
      if (row.what != Sort::kSmallBlocks || row.imported || !row.holders.empty() ||
          !known::IsOneOf(row.name, known::kArrayPackages) || row.bytes > 2 * data ||
          data > 2 * row.bytes) {
        continue;
      }
      row.holders = {group.texts[0]};
      row.holders_seconds = seconds;
    }
  }

  Run& run_;
  const Recording& image_;
  Drafts& drafts_;
  std::vector<Share> left_;  // The program's, with the bytes that no group has.
};

}  // namespace

void AddObjectRows(Run& run, const RunClock& clock, const Recording& image, const Tallied& tally,
                   Drafts& drafts) {
  ObjectRows rows(run, image, drafts);
  rows.AddShares(tally);
  std::vector<Census> all = ReadCensuses(run, image);
  const MachineTime time = image.OnMachineClock(tally.state.time);
  const RunningCalls running(run, {&image, tally.state.stack});
  if (const auto index = BestCensus(all, time, tally.state.small_bytes, running)) {
    Census& census = all[*index];
    CarryForward(*index > 0 ? all[*index - 1] : Census{}, tally.state.small_bytes, census);
    const bool is_near = time.Since(census.time) + census.time.Since(time) <= policy::kLasting &&
                         std::ranges::all_of(census.groups, [&](const auto& entry) {
                           return running.MayHold(entry.first);
                         });
    rows.AddGroups(census,
                   is_near ? std::nullopt : std::optional(clock.SecondsOf(image, census.time)));
  }
  rows.AddRest();
}

}  // namespace whoholds::analysis
