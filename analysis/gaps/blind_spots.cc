#include "analysis/gaps/blind_spots.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/gaps/unwatched.h"
#include "analysis/tables/coverage.h"
#include "analysis/tables/peak.h"
#include "analysis/words.h"
#include "recording/effort/jobs.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostBlindSpots = 64;

// What it means that a process says it did not observe something. Any other subject is taken to
// hide everything, so that a new kind of gap cannot pass a gate by being forgotten here.
struct Subject {
  std::string_view what;
  std::optional<Hidden> hides;  // Nothing, if it only makes figures or names less exact.
};
constexpr auto kSubjects = std::to_array<Subject>({
    {"bytes", Hidden::kCopies},
    {"python", Hidden::kHolders},
    {"holders", Hidden::kHolders},
    {"cycles", Hidden::kHolders},
    {"snapshots", Hidden::kHolders},
    {"torch holders", Hidden::kHolders},
    {"native holders", Hidden::kHolders},
    // The largest blocks were still matched.
    {"content", {}},
    {"fingerprints", {}},
    // The child is among the unwatched processes, with its own peak.
    {"child processes", {}},
    // Whoever starts a watch late asks only about the time after.
    {"the time before", {}},
    {"cuda runtime", {}},
    {"cuda", {}},
    {"cupti", {}},
    {"cuda details", {}},
    {"cuda graph nodes", {}},
    // What then fails has a note of its own.
    {recording::kNewerPython, {}},
    {recording::kNewerTorch, {}},
    {"huge pages", {}},
    {"peak", {}},
    {"pages", {}},
});

// The default budget rations work that healthy programs repeat, and what it allows is the measure
// of having looked. Otherwise no program with a million records could pass a gate.
bool IsBlinding(const recording::EffortRecord& effort) {
  const recording::JobSpec* spec = recording::FindJob(effort.job);
  return effort.refusals > 0 && spec != nullptr && spec->refusal == recording::Refusal::kNotable &&
         effort.is_starved != 0;
}

// No finding is larger than the data that its process held. Libraries' pages are none of it.
uint64_t MostHeld(const Run& run, const Recording& image) {
  const Peak peak = PeakOf(image.header.peak);
  uint64_t bytes = peak.private_bytes + peak.shared +
                   image.header.peak.attributed[static_cast<size_t>(Memory::kFile)];
  if (run.ParentOf(image) != nullptr && !image.timeline.empty())
    bytes = SaturatingSub(bytes, image.timeline.front().kernel[0]);
  for (const auto& [device, tail] : image.All<recording::DeviceRecord>())
    bytes += device.at_peak.total;
  return bytes;
}

// Once a watch has stopped, only the launcher knows how large the process became.
std::optional<uint64_t> MostAfterStop(const Run& run, const Trees& trees, const Recording& image) {
  const Tree& tree = trees.TreeOf(image);
  if (tree.file == nullptr) return std::nullopt;
  const Member* member = trees.MemberOf(image);
  return std::max({MostHeld(run, image), UnexplainedPeak(tree),
                   member != nullptr ? PeakFromOutside(*member) : 0});
}

void AddSpotsOfImage(const Run& run, const Trees& trees, const Recording& image,
                     std::vector<BlindSpot>& spots) {
  const recording::Header& header = image.header;
  const auto add = [&](std::string why, Hidden hides, std::optional<uint64_t> bytes) {
    spots.push_back({std::move(why), hides, bytes, header.pid});
  };
  const std::string place = absl::StrCat("in process ", header.pid, ", ");
  // A process that asks about itself has yet to show how large it gets.
  const bool is_asker = run.IsAsker(image);
  const auto held = is_asker ? std::nullopt : std::optional(MostHeld(run, image));

  if (!image.damage.empty()) add(DescribeDamage(image), Hidden::kEverything, held);
  if (header.stop_cause != recording::StopCause::kNone)
    add(DescribeStop(image), Hidden::kEverything, MostAfterStop(run, trees, image));
  if (image.options.verify == recording::Verify::kOff)
    add("no copy was compared, so none could be confirmed (--verify off)", Hidden::kCopies, held);
  // A single block that was passed over could then have been a finding.
  if (image.options.min_size > std::max(header.min_finding, recording::Options().min_finding)) {
    add(absl::StrCat("blocks below --min-size (", image.options.min_size / kMiB,
                     " MiB) were not followed"),
        Hidden::kFindings, held);
  }
  for (const auto& [what, note] : image.notes) {
    if (note.observed) continue;
    const auto known = std::ranges::find(kSubjects, what, &Subject::what);
    if (known == kSubjects.end()) {
      // A fork that could not be watched has no measurement at all.
      const bool ran_on = header.ending == Ending::kStopped || header.peak.serial == 0;
      add(place + note.why, Hidden::kEverything, ran_on ? MostAfterStop(run, trees, image) : held);
    } else if (known->hides) {
      add(place + note.why, *known->hides, held);
    }
  }
  // What a process asks about is examined outside the budget.
  if (is_asker) return;
  for (const auto& [effort, tail] : image.All<recording::EffortRecord>()) {
    if (!IsBlinding(effort)) continue;
    const recording::JobSpec& spec = *recording::FindJob(effort.job);
    add(absl::StrCat(place, "the budget had no room for ", std::string(spec.name), ", so ",
                     std::string(spec.loss), "; raise --snapshot-budget"),
        Hidden::kFindings, held);
  }
}

// There is no telling what these went on to do.
void AddStillRunning(const Tree& tree, std::vector<BlindSpot>& spots) {
  const auto add = [&](const std::string& name, int64_t pid) {
    spots.push_back({.why = absl::StrCat(name, " (pid ", pid,
                                         ") still ran when the watch ended; have the program wait "
                                         "for it or end it"),
                     .pid = pid});
  };
  for (const Member& member : tree.members) {
    const bool has_ended =
        !member.images.empty() && member.images.back()->header.ending == Ending::kExit;
    if (member.record.gone == 0 && !has_ended) add(member.name, member.record.pid);
  }
  for (const Recording* image : tree.images) {
    if (image->header.ending == Ending::kUnknown && image->header.started > tree.record.last_poll)
      add(image->command.empty() ? "a process" : image->command.front(), image->header.pid);
  }
}

}  // namespace

std::vector<BlindSpot> ListBlindSpots(const Run& run, const Trees& trees,
                                      std::span<const Unwatched> unwatched, uint64_t min_finding) {
  std::vector<BlindSpot> spots;
  for (const Unwatched& process : unwatched) {
    // One that has no peak ended between two of the launcher's polls. Without a launcher nothing is
    // measured, and only the program itself is known to matter.
    const bool is_program = trees.launched().empty() && !run.images().empty() &&
                            process.pid == run.images().front()->header.pid;
    if (process.peak || is_program)
      spots.push_back({DescribeUnwatched(process), Hidden::kEverything, process.peak, process.pid});
  }
  for (const Recording& file : run.all()) {
    // A launcher knows how large a process was, and whether there was one.
    const bool is_made_up_for = file.path.extension() != recording::kTreeSuffix &&
                                trees.LaunchedIn(file.path.parent_path()) != nullptr;
    if (file.header.pid == 0 && !file.damage.empty() && !is_made_up_for)
      spots.push_back({.why = DescribeDamage(file)});
  }
  for (const Recording* image : run.images()) AddSpotsOfImage(run, trees, *image, spots);
  for (const Tree* tree : trees.launched()) AddStillRunning(*tree, spots);

  const auto most = [](const BlindSpot& spot) { return spot.bytes.value_or(UINT64_MAX); };
  std::erase_if(spots, [&](const BlindSpot& spot) { return most(spot) < min_finding; });
  std::ranges::stable_sort(spots, std::greater(), most);
  spots.resize(std::min(spots.size(), kMostBlindSpots));
  return spots;
}

}  // namespace whoholds::analysis
