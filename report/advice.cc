#include "report/advice.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "recording/known_libraries.h"
#include "report/typed_names.h"

namespace whoholds::report {
namespace {

constexpr const char* kCureOfTrainer =
    "Trainer gathers the logits of the whole evaluation set for compute_metrics. Pass it "
    "preprocess_logits_for_metrics, which keeps only what the metric needs, such as the argmax.";

bool PassesThrough(const analysis::Finding& finding, const known::PythonFunction& function) {
  return !finding.sites.empty() &&
         std::ranges::any_of(finding.sites[0].stack, [&](const analysis::Frame& frame) {
           return function.Is(frame.file, frame.function);
         });
}

// The variable of the user's that holds one side, if no other does.
std::string VariableOfSide(const analysis::Finding& finding, analysis::SiteRole side) {
  const auto is_users = [&](const std::string& path) {
    const std::string function = path.substr(0, path.find("() local "));
    return (path.starts_with("global ") && !absl::StrContains(VariableOf(path), '.')) ||
           std::ranges::any_of(finding.sites, [&](const analysis::Site& site) {
             return std::ranges::any_of(site.stack, [&](const analysis::Frame& frame) {
               return frame.user && frame.function == function;
             });
           });
  };
  std::string variable;
  for (const std::string& path : finding.holders) {
    const auto held = finding.side_held.find(path);
    if (held == finding.side_held.end() || held->second != side || !is_users(path)) continue;
    if (!variable.empty() && variable != VariableOf(path)) return "";
    variable = VariableOf(path);
  }
  return variable;
}

std::string InLibrary(const analysis::LibraryCall& library) {
  return library.function.empty() ? library.package
                                  : absl::StrCat(library.package, ", in ", library.function, "()");
}

}  // namespace

std::string AdviceOnCopy(const analysis::Finding& finding, const std::string& general) {
  const analysis::Facts& facts = finding.facts;
  if (PassesThrough(finding, known::kTrainerGathers)) return kCureOfTrainer;
  const std::string original = VariableOfSide(finding, analysis::SiteRole::kOriginal);
  const std::string copy = VariableOfSide(finding, analysis::SiteRole::kCopy);
  if (!facts.library.package.empty() && !facts.copy.original_is_users) {
    return absl::StrCat("Both sides are made inside ", InLibrary(facts.library),
                        ". Look for an option that avoids the copy, hand it the data in pieces, "
                        "or report it there.");
  }
  if (!facts.library.package.empty() && copy.empty()) {
    const char* form = facts.copy.Is(recording::kCast) ? "in the type that it casts to"
                       : facts.copy.Is(recording::kReordered)
                           ? "in the layout that it wants (np.ascontiguousarray, .contiguous())"
                           : "in a form that it can use in place";
    return absl::StrCat("The copy is made inside ", InLibrary(facts.library), ". Create ",
                        original.empty() ? "the data" : "`" + original + "`", " ", form,
                        ", or let go of it once the library has its own.");
  }
  if (facts.copy.loads_state && !facts.copy.touches_device) {
    return absl::StrCat(
        "Pass assign=True to load_state_dict, so that the model uses the loaded tensors",
        finding.cause == analysis::Cause::kCopiedView ||
                finding.cause == analysis::Cause::kConvertedView
            ? ""
            : ", and build it under torch.device('meta') or load with mmap=True",
        ".",
        original.empty()
            ? ""
            : " Or `del " + original + "` after the call, which frees it for what follows.");
  }
  if (original.empty() || original == copy || finding.cause == analysis::Cause::kBriefCopy)
    return general;
  return absl::StrCat(general, " If the original is not needed again, `del ", original, "`.");
}

std::string AdviceOnGrowth(const analysis::Finding& finding) {
  const analysis::Facts& facts = finding.facts;
  if (PassesThrough(finding, known::kTrainerGathers)) return kCureOfTrainer;
  const std::string path = finding.holders.empty() ? "" : finding.holders[0];
  if (absl::StrContains(path, std::string(known::kPyplotFigures)))
    return "pyplot keeps every figure until it is closed: call plt.close(fig) once it is saved.";
  if (const size_t at = path.find(known::kQueueItems); at != std::string::npos) {
    return absl::StrCat("`", ExpressionOf(path.substr(0, at)),
                        "` is filled faster than it is emptied: give it a maxsize.");
  }
  if (absl::StrContains(path, ".__traceback__")) {
    return absl::StrCat(
        "Each raise adds its frames to the traceback of `",
        ExpressionOf(path.substr(0, path.find(" -> .__traceback__"))),
        "`. Raise a new exception each time, or clear it with .with_traceback(None).");
  }
  const std::string container = ContainerOf(path);
  const std::string name = container.empty() ? "it" : "`" + container + "`";
  if (facts.is_rebuilt) {
    return absl::StrCat("Each step copies all of ", name,
                        " into a larger buffer. Keep only what is "
                        "needed, or collect the pieces and join them once.");
  }
  return absl::StrCat("If not all of ", name,
                      " is needed, keep summaries, write it out, or bound it "
                      "(collections.deque(maxlen=...), functools.lru_cache).");
}

}  // namespace whoholds::report
