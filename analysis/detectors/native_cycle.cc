// `cycle`: loops of shared_ptr or intrusive_ptr that the last scan for pointers could not reach.

#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "analysis/detect.h"
#include "analysis/detectors/shared/native_garbage.h"
#include "analysis/heap/holder_paths.h"

namespace whoholds::analysis::native_cycle {
namespace {

using Steps = std::vector<std::string>;

std::string TextOf(const Steps& steps) { return absl::StrJoin(FoldRepeats(steps), " -> "); }

// The same, wherever the loop was entered and however long it is.
std::string ShapeOf(const Steps& loop) {
  std::set<std::string> steps;
  for (const std::string& step : std::span(loop).first(loop.size() - 1))
    steps.insert(WithoutIndices(step));
  return absl::StrJoin(steps, " ");
}

// A lone member makes a better weak pointer than a container's element, which a step with no type
// follows.
size_t StepToCut(const Steps& loop) {
  const size_t count = loop.size() - 1;
  const auto rank = [&](size_t i) {
    return std::pair(!loop[i].starts_with('['), !loop[(i + 1) % count].starts_with('['));
  };
  size_t best = 0;
  for (size_t i = 1; i < count; ++i) best = rank(i) >= rank(best) ? i : best;
  return best;
}

void DescribeCycle(const NativePart& part, Finding& finding) {
  const size_t count = part.loop.size() - 1;
  const size_t cut = StepToCut(part.loop);
  finding.cut = part.loop[cut];
  finding.cause = Cause::kPointerCycle;
  finding.holders = {TextOf(part.loop)};
  if (!part.path.empty()) finding.holders.push_back(TextOf(part.path));
  Drawing& drawing = finding.drawing;
  const auto add_node = [&](const std::string& step) {
    const std::string type = step.substr(0, step.find_last_of(".["));
    drawing.nodes.push_back({type.empty() ? "block" : type});
  };
  for (size_t i = 0; i < count; ++i) {
    add_node(part.loop[i]);
    drawing.edges.push_back({i, (i + 1) % count, part.loop[i], i == cut});
  }
  if (part.path.size() < 2) return;
  drawing.nodes.push_back({part.path.back(), true});
  drawing.edges.push_back({0, count, TextOf({part.path.begin(), part.path.end() - 1})});
}

}  // namespace

std::vector<Finding> Find(Inquiry& inquiry) {
  // All the lines whose blocks hang from one shape of cycle are one fault.
  return FindNativeGarbage(
      inquiry, NativeGarbage::kInCycle,
      [](const NativePart& part) { return LineKey{ShapeOf(part.loop), 0, ""}; }, DescribeCycle);
}

}  // namespace whoholds::analysis::native_cycle
