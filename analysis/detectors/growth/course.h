// How the parts of one process's memory rose and fell.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/account_format.h"

namespace whoholds::analysis {

// The blocks of one stack, the small objects or blocks of one line, or one allocator's pages.
struct Series {
  Sort sort{};
  Memory memory{};
  Detail detail{};
  std::string library;                            // Of a pool.
  std::map<recording::StackId, uint64_t> stacks;  // With the most that each held.
  std::vector<uint64_t> bytes;                    // At each point.
};

struct Course {
  std::vector<recording::CourseRecord::Point> points;  // Oldest first.
  size_t running = 0;  // The points after so many are from the interpreter's teardown.
  std::vector<Series> series;
  std::optional<int> gpu{};  // If it is of the tensors there.
};

// The host's comes first.
std::vector<Course> CoursesOf(Run& run, const Recording& image);
Course CourseOfHost(Run& run, const Recording& image);

// Indices are those of a course's points.
struct Rise {
  size_t begin = 0;  // The last with a tenth of the growth or less,
  size_t late = 0;   // the first with nine tenths,
  size_t top = 0;    // and the first with all of it.
  uint64_t bytes = 0;
  uint64_t time_to_free = 0;   // What letting it go may have taken of the time after its top.
  std::vector<uint64_t> kept;  // At each point, without what was there before or came and went.
};

// Empty unless it rose in many steps, and evenly with the work done.
std::optional<Rise> SteadyRiseOf(const Course& course, const std::vector<uint64_t>& bytes);

// Each point's bytes count from the point before it.
std::vector<HeldSpan> SpansOf(const Recording& image, const Course& course,
                              const std::vector<uint64_t>& bytes);

}  // namespace whoholds::analysis
