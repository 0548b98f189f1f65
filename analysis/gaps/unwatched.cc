#include "analysis/gaps/unwatched.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "analysis/policy.h"
#include "analysis/words.h"

namespace whoholds::analysis {
namespace {

using recording::Obstacle;

// The library runs this command to answer the program's questions. It is no part of the program.
constexpr std::string_view kOwnCommand = "whoholds";

std::string FolderOf(const Recording& file) { return file.path.parent_path().string(); }

// A long run uses an id more than once.
const Member* MemberNear(const Tree* tree, int64_t pid, MachineTime time) {
  const Member* nearest = nullptr;
  const auto distance = [&](const Member& member) {
    return member.record.first_seen.Since(time) + time.Since(member.record.last_seen);
  };
  if (tree == nullptr) return nullptr;
  for (const Member& member : tree->members) {
    if (member.record.pid == pid && (nearest == nullptr || distance(member) < distance(*nearest)))
      nearest = &member;
  }
  return nearest;
}

// Of the program that the process began to run at that time, if the launcher saw that one.
std::optional<uint64_t> PeakAfterExec(const Member* member, MachineTime exec) {
  if (member == nullptr || member->record.forked != 0 || member->record.last_seen < exec)
    return std::nullopt;
  const uint64_t peak = member->record.sighting.high_water;
  if (member->images.empty()) return peak != 0 ? peak : member->record.most.rss;
  // An exec takes a moment, in which the launcher still sees the program before.
  const uint64_t before = member->images.back()->header.peak.high_water;
  const bool is_alike = std::max(peak, before) - std::min(peak, before) <= policy::kCounterNoise;
  if (peak == 0 || (is_alike && member->record.last_seen < exec + policy::kLasting))
    return std::nullopt;
  return peak;
}

// By an exec that passed no hook. Any program lacks a recording while it is small and just
// starting.
bool WasReplacedUnseen(const Recording& image, const Member* member) {
  return image.header.ending == Ending::kUnknown && member != nullptr &&
         member->record.sighting.lacks_recording != 0 &&
         member->record.sighting.high_water > policy::kCounterNoise;
}

bool HasStopped(const Member* member) {
  if (member == nullptr || member->images.empty()) return false;
  const recording::Header& header = member->images.back()->header;
  return header.ending == Ending::kStopped || header.stop_cause != recording::StopCause::kNone;
}

std::string WhyFromOutside(const Member* member, const std::string& otherwise) {
  if (member == nullptr || member->record.sighting.obstacle == Obstacle::kNone) return otherwise;
  const recording::Sighting& sighting = member->record.sighting;
  return absl::StrCat(
      "it ", DescribeObstacle(sighting.obstacle),
      sighting.obstacle == Obstacle::kOtherUser ? absl::StrCat(" (uid ", sighting.user, ")") : "");
}

class UnwatchedFinder {
 public:
  UnwatchedFinder(const Run& run, const Trees& trees) : run_(run), trees_(trees) {
    for (const Recording* image : run.images())
      starts_[{FolderOf(*image), image->host, image->header.pid}].insert(image->header.started);
  }

  // The better a source knows the reason, the earlier it comes.
  std::vector<Unwatched> Find() && {
    for (const Recording& file : run_.all()) AddNotes(file);
    for (const Recording& file : run_.all()) AddUnreadable(file);
    for (const Recording* image : run_.images()) AddAfterExec(*image);
    for (const Tree* tree : trees_.launched()) AddMembers(*tree);
    for (const Tree* tree : trees_.launched()) AssignUnexplainedPeak(*tree);
    std::vector<Unwatched> list;
    list.reserve(found_.size());
    for (auto& [tree, process] : found_) list.push_back(std::move(process));
    std::ranges::stable_sort(list, std::greater(), &Unwatched::peak);
    return list;
  }

 private:
  using Key = std::tuple<std::string, std::string, int64_t>;  // Folder, host, id.

  void Add(const Key& key, const Tree* tree, const Member* member, Unwatched process) {
    if (member != nullptr && !listed_members_.emplace(member, process.program).second) return;
    listed_.insert(key);
    process.host = std::get<1>(key);
    process.pid = std::get<2>(key);
    found_.emplace_back(tree, std::move(process));
  }

  // A program that the user's own LD_PRELOAD reached may be watched after all.
  bool IsWatchedSoonAfter(const Key& key, MachineTime time) const {
    const auto starts = starts_.find(key);
    if (starts == starts_.end()) return false;
    const auto next = starts->second.upper_bound(time);
    return next != starts->second.end() && next->Since(time) < policy::kLongestExec;
  }

  void AddNotes(const Recording& file) {
    for (const auto& [note, tail] : file.All<recording::UnwatchedRecord>()) {
      const std::pair<std::string, std::string> texts =
          absl::StrSplit(std::string(tail), absl::MaxSplits('\0', 1));
      const Key key{FolderOf(file), texts.first, note.pid};
      if (IsWatchedSoonAfter(key, note.started)) continue;
      const Tree* tree = trees_.LaunchedIn(file.path.parent_path());
      const Member* member = MemberNear(tree, note.pid, note.started);
      const std::string why = "it " + DescribeObstacle(note.obstacle);
      Add(key, tree, member,
          {.program = texts.second,
           .why = note.obstacle == Obstacle::kLibraryOutOfReach ? WhyFromOutside(member, why) : why,
           .peak = PeakAfterExec(member, note.started)});
    }
  }

  // Without its first records, only the file's name says whose it is: <host>-<pid>-<n>.
  void AddUnreadable(const Recording& file) {
    const Tree* tree = trees_.LaunchedIn(file.path.parent_path());
    if (tree == nullptr || file.damage.empty() || (file.header.pid != 0 && !file.host.empty()) ||
        file.path.extension() != recording::kRecordingSuffix) {
      return;
    }
    const std::vector<std::string> parts = absl::StrSplit(file.path.stem().string(), '-');
    int64_t pid = 0;
    if (parts.size() < 3 || !absl::SimpleAtoi(parts[parts.size() - 2], &pid)) return;
    const Member* member = MemberNear(tree, pid, tree->record.last_poll);
    Add({FolderOf(file), tree->host, pid}, tree, member,
        {.program = member != nullptr ? member->name : "a process",
         .why = "its recording is unreadable, since " + file.damage,
         .peak = member != nullptr ? std::optional(PeakFromOutside(*member)) : std::nullopt});
  }

  void AddAfterExec(const Recording& image) {
    const Key key{FolderOf(image), image.host, image.header.pid};
    if (listed_.contains(key) || *starts_.at(key).rbegin() != image.header.started) return;
    const Tree& tree = trees_.TreeOf(image);
    const Member* member = trees_.MemberOf(image);
    if (image.header.ending != Ending::kExec && !WasReplacedUnseen(image, member)) return;
    // The next recording may be among those that the launcher dropped.
    if (member == nullptr && tree.record.folded > 0) return;
    const auto peak = PeakAfterExec(member, image.OnMachineClock(image.header.last_event));
    const std::string before = image.command.empty() ? "a process" : image.command.front();
    Add(key, &tree, member,
        {.program = peak ? member->name : "the program that replaced " + before,
         .why = WhyFromOutside(member, "it left no recording after an exec"),
         .peak = peak});
  }

  void AddMembers(const Tree& tree) {
    std::vector<const Member*> members;
    members.reserve(tree.members.size());
    for (const Member& member : tree.members) members.push_back(&member);
    // Parents first. Of those that one poll found, a parent nearly always has the lower id.
    std::ranges::sort(members, {}, [](const Member* member) {
      return std::pair(member->record.first_seen, member->record.pid);
    });
    for (const Member* member : members) {
      const recording::MemberRecord& record = member->record;
      if (!member->images.empty() || record.sighting.has_alias != 0 || member->name == kOwnCommand)
        continue;
      const Member* starter = MemberNear(&tree, record.parent, record.first_seen);
      const auto parent = listed_members_.find(starter);
      std::string why = WhyFromOutside(member, "");
      if (parent != listed_members_.end() && record.sighting.obstacle != Obstacle::kOtherRun) {
        why = "it was started by " + parent->second + ", which ran unwatched";
      } else if (HasStopped(starter)) {
        why = "the watch of its parent, " + starter->name + ", had stopped";
      } else if (tree.images.empty() && why.empty()) {
        why = "the run recorded nothing";
      } else if (record.forked != 0 &&
                 (why.empty() || PeakFromOutside(*member) <= policy::kCounterNoise)) {
        continue;  // A fork begins to record only once it has allocated much.
      } else if (why.empty()) {
        why =
            "it left no recording: it was started in a way that passes no hook, could not "
            "write in the output folder, or its recording was deleted";
      }
      Add({FolderOf(*tree.file), tree.host, record.pid}, &tree, member,
          {.program = member->name,
           .why = why,
           .peak = record.forked != 0 ? PeakFromOutside(*member) : PeakAfterExec(member, {})});
    }
  }

  // Polls miss a quick rise, but the kernel remembers the largest process of all.
  void AssignUnexplainedPeak(const Tree& tree) {
    Unwatched* largest = nullptr;
    for (auto& [home, process] : found_) {
      if (home == &tree && (largest == nullptr || process.peak >= largest->peak))
        largest = &process;
    }
    if (const uint64_t peak = UnexplainedPeak(tree); largest != nullptr && peak != 0)
      largest->peak = std::max(peak, largest->peak.value_or(0));
  }

  const Run& run_;
  const Trees& trees_;
  std::map<Key, std::set<MachineTime>> starts_;
  std::set<Key> listed_;
  std::map<const Member*, std::string> listed_members_;
  std::vector<std::pair<const Tree*, Unwatched>> found_;
};

}  // namespace

std::vector<Unwatched> ListUnwatched(const Run& run, const Trees& trees) {
  return UnwatchedFinder(run, trees).Find();
}

std::string DescribeObstacle(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::kStatic:
      return "is statically linked";
    case Obstacle::kPrivileged:
      return "is setuid, setgid or has file capabilities";
    case Obstacle::k32Bit:
      return "is a 32-bit program";
    case Obstacle::kOtherProcessor:
      return "is built for another processor";
    case Obstacle::kMusl:
      return "is linked against musl, not glibc";
    case Obstacle::kOlderGlibc:
      return "runs on an older glibc than whoholds was built for";
    case Obstacle::kOtherLibc:
      return "has a loader that is not glibc's";
    case Obstacle::kUnreadable:
      return "could not be read, to tell whether it would take the library";
    case Obstacle::kLibraryOutOfReach:
      return "could not reach libwhoholds.so, as another user or under another root folder";
    case Obstacle::kOtherUser:
      return "ran as another user";
    case Obstacle::kOtherRoot:
      return "ran under another root folder";
    case Obstacle::kOtherRun:
      return "recorded for another whoholds run";
    case Obstacle::kFilter:
      return "ran under a seccomp filter that whoholds could not read";
    default:
      return "could not take the library";
  }
}

std::string DescribeUnwatched(const Unwatched& process) {
  const std::string peak = process.peak
                               ? absl::StrCat("peak ", (*process.peak + kMiB - 1) / kMiB, " MiB")
                               : "not measured";
  return absl::StrCat(process.program, " (pid ", process.pid, ", ", peak,
                      ") ran unwatched: ", process.why);
}

uint64_t PeakFromOutside(const Member& member) {
  return member.record.forked != 0 ? member.record.most.uss : member.record.most.rss;
}

uint64_t UnexplainedPeak(const Tree& tree) {
  if (tree.record.folded > 0) return 0;
  // The kernel's figure includes what a process had before its exec, which may be the launcher's.
  uint64_t known = policy::kCounterNoise;
  for (const Recording* image : tree.images) {
    const recording::PeakState& peak = image->header.peak;
    known = std::max({known, peak.high_water, recording::Sum(peak.kernel)});
  }
  for (const Member& member : tree.members) {
    if (!member.images.empty() || member.record.forked != 0 || member.name == kOwnCommand ||
        member.record.sighting.has_alias != 0) {
      known = std::max(known, member.record.most.rss);
    }
  }
  return tree.record.largest_process / policy::kUnexplainedPeak > known
             ? tree.record.largest_process
             : 0;
}

}  // namespace whoholds::analysis
