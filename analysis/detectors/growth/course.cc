#include "analysis/detectors/growth/course.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <tuple>

#include "analysis/detectors/shared/lifetimes.h"
#include "analysis/policy.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {
namespace {

using recording::CourseRecord;

// Samples are too few to follow each stack, and a pool's lines are guesses.
Series& SeriesFor(
    Run& run, const Recording& image, const recording::ShareCourseRecord& share,
    std::string_view library, Course& course,
    std::map<std::tuple<Sort, Memory, Detail, std::string, LineKey, recording::StackId>, size_t>&
        indices) {
  const bool by_line = share.sort == Sort::kObjects || share.sort == Sort::kSmallBlocks;
  const auto [index, is_new] =
      indices.try_emplace({share.sort, share.memory, share.detail, std::string(library),
                           by_line ? run.LineOf({&image, share.stack}).Key() : LineKey(),
                           share.sort == Sort::kBlocks ? share.stack : recording::StackId{}},
                          course.series.size());
  if (is_new) {
    course.series.push_back({share.sort,
                             share.memory,
                             share.detail,
                             std::string(library),
                             {},
                             std::vector<uint64_t>(course.points.size())});
  }
  return course.series[index->second];
}

// A recording from before there were tallies has only what its snapshots and censuses saw.
Course CourseOfSnapshots(const Recording& image) {
  std::map<std::pair<Sort, recording::StackId>, std::map<ProgramTime, uint64_t>> seen;
  for (const recording::Snapshot& snapshot : image.snapshots) {
    for (const HeldBlock& block : snapshot.blocks) {
      if (snapshot.record.moment != Moment::kCollection)
        seen[{Sort::kBlocks, block.stack}][snapshot.record.time] += HeldBytes(block);
    }
  }
  for (const auto& [record, tail] : image.All<recording::CountedGroupRecord>()) {
    if (record.cut_short == 0)
      seen[{Sort::kObjects, record.group.lines.arenas[0].stack}]
          [ProgramTime(record.group.time.count())] += record.group.bytes;
  }
  std::set<ProgramTime> times;
  for (const auto& [key, sizes] : seen) {
    for (const auto& [time, bytes] : sizes) times.insert(time);
  }
  Course course;
  for (const ProgramTime time : times) course.points.push_back({time});
  for (const auto& [key, sizes] : seen) {
    Series& series =
        course.series.emplace_back(Series{.sort = key.first, .stacks = {{key.second, 1}}});
    for (const ProgramTime time : times) {
      const auto after = sizes.upper_bound(time);
      series.bytes.push_back(after == sizes.begin() ? 0 : std::prev(after)->second);
    }
  }
  return course;
}

Course CourseOfTallies(Run& run, const Recording& image, const CourseRecord& record) {
  std::vector<size_t> slots(CourseRecord::kSlots);
  std::iota(slots.begin(), slots.end(), 0);
  std::erase_if(slots, [&](size_t slot) { return !record.points[slot].time.IsSet(); });
  std::ranges::sort(slots, {}, [&](size_t slot) { return record.points[slot].time; });
  Course course;
  if (record.gpu != 0) course.gpu = static_cast<int>(record.gpu - 1);
  for (const size_t slot : slots) course.points.push_back(record.points[slot]);
  std::map<std::tuple<Sort, Memory, Detail, std::string, LineKey, recording::StackId>, size_t>
      indices;
  for (const auto& [share, library] : image.All<recording::ShareCourseRecord>()) {
    if (share.sort > Sort::kPool || share.gpu != record.gpu ||
        (course.gpu ? share.memory != Memory::kDevice : share.memory >= Memory::kPinned))
      continue;
    Series& series = SeriesFor(run, image, share, library, course, indices);
    series.stacks[share.stack] += std::ranges::max(share.kibibytes) * kKiB;
    for (size_t i = 0; i < slots.size(); ++i) series.bytes[i] += share.kibibytes[slots[i]] * kKiB;
  }
  return course;
}

Course WithItsEnd(const Recording& image, Course course) {
  course.running = std::ranges::upper_bound(course.points, EndOfProgram(image) + 1, {},
                                            &CourseRecord::Point::time) -
                   course.points.begin();
  // With no teardown, the last tally comes a moment after the last event.
  if (!image.header.teardown.IsSet()) course.running = course.points.size();
  return course;
}

}  // namespace

Course CourseOfHost(Run& run, const Recording& image) {
  for (const auto& [record, tail] : image.All<CourseRecord>()) {
    if (record.gpu == 0) return WithItsEnd(image, CourseOfTallies(run, image, record));
  }
  return WithItsEnd(image, CourseOfSnapshots(image));
}

std::vector<Course> CoursesOf(Run& run, const Recording& image) {
  std::vector<Course> courses = {CourseOfHost(run, image)};
  for (const auto& [record, tail] : image.All<CourseRecord>()) {
    if (record.gpu != 0) courses.push_back(WithItsEnd(image, CourseOfTallies(run, image, record)));
  }
  return courses;
}

std::optional<Rise> SteadyRiseOf(const Course& course, const std::vector<uint64_t>& bytes) {
  if (course.running == 0) return std::nullopt;
  const auto running = std::span(bytes).first(course.running);
  const uint64_t most = std::ranges::max(running);
  Rise rise{.top = static_cast<size_t>(
                std::ranges::find_if(
                    running, [&](uint64_t each) { return each >= policy::kTopOfGrowth.Of(most); }) -
                running.begin()),
            .kept = bytes};
  for (size_t i = rise.top; i-- > 0;) rise.kept[i] = std::min(rise.kept[i], rise.kept[i + 1]);
  const uint64_t base = rise.kept[0];
  for (uint64_t& each : rise.kept) each = SaturatingSub(each, base);
  rise.bytes = most - base;
  size_t steps = 0;
  for (size_t i = 1; i <= rise.top; ++i) {
    const uint64_t step = rise.kept[i] - rise.kept[i - 1];
    if (step > policy::kLargestStep.Of(rise.bytes)) return std::nullopt;
    steps += step > 0 ? 1 : 0;
    if (rise.kept[i] <= policy::kEdgeOfGrowth.Of(rise.bytes)) rise.begin = i;
    if (rise.kept[i - 1] < rise.bytes - policy::kEdgeOfGrowth.Of(rise.bytes)) rise.late = i;
  }
  // What has been as high before is emptied now and then.
  const uint64_t earlier = std::ranges::max(running.first(rise.begin + 1));
  if (steps < policy::kFewestSteps || earlier - base > policy::kBulkOfGrowth.Of(rise.bytes))
    return std::nullopt;
  const uint64_t from = course.points[rise.begin].allocated;
  const uint64_t half_of_work =
      from + (SaturatingSub(course.points[rise.late].allocated, from) / 2);
  size_t middle = rise.begin;
  while (middle < rise.late && course.points[middle].allocated < half_of_work) ++middle;
  const bool is_even =
      from == half_of_work || (rise.kept[middle] >= policy::kLeastAtHalfway.Of(rise.bytes) &&
                               rise.kept[middle - 1] <= policy::kMostAtHalfway.Of(rise.bytes));
  return is_even ? std::optional(std::move(rise)) : std::nullopt;
}

std::vector<HeldSpan> SpansOf(const Recording& image, const Course& course,
                              const std::vector<uint64_t>& bytes) {
  std::vector<HeldSpan> spans;
  for (size_t i = 0; i < course.running; ++i) {
    // Memory goes at once, so it was there until the point that lacks it.
    const uint64_t held = std::max(bytes[i], i + 1 < course.running ? bytes[i + 1] : 0);
    spans.push_back(SpanOf(image, course.points[i].time,
                           i + 1 < course.running ? course.points[i + 1].time - 1 : ProgramTime(),
                           held));
  }
  return spans;
}

}  // namespace whoholds::analysis
