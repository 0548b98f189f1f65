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

// Its bytes are there twice for a moment, however soon the original is dropped.
const char* CureOfOneBlock(const analysis::Finding& finding) {
  switch (finding.cause) {
    case analysis::Cause::kPlainCopy:
      return finding.count > 1
                 ? "Allocate the whole first, and put each piece into it as it is made."
                 : "Keep one of the two: use a view of the original in place of the copy.";
    case analysis::Cause::kCastCopy:
      return "Keep one type: create it in the final type, or cast each piece as it is made.";
    case analysis::Cause::kTransposedCopy:
      return "Keep one layout: use the transposed view, or create it in the final layout.";
    case analysis::Cause::kGatheredCopy:
      return "Keep a view, or the indices of the rows, instead of the copy.";
    default:
      return nullptr;
  }
}

}  // namespace

std::string AdviceOnCopy(const analysis::Finding& finding, const std::string& general) {
  const analysis::Facts& facts = finding.facts;
  if (PassesThrough(finding, known::kTrainerGathers)) return kCureOfTrainer;
  const std::string original = VariableOfSide(finding, analysis::SiteRole::kOriginal);
  const bool is_converted_input =
      facts.copy.original_is_users &&
      (facts.copy.Is(recording::kCast) || facts.copy.Is(recording::kReordered));
  const std::string copy = VariableOfSide(finding, analysis::SiteRole::kCopy);
  if (!facts.library.package.empty() && copy.empty() && !is_converted_input) {
    return absl::StrCat(
        facts.copy.original_is_users ? "The copy is made inside " : "Both sides are made inside ",
        InLibrary(facts.library),
        ". Look for an option that avoids the copy, hand it the data in pieces, "
        "or report it there.");
  }
  if (!facts.library.package.empty() && copy.empty()) {
    const char* form = facts.copy.Is(recording::kCast)
                           ? "in the type that it casts to"
                           : "in the layout that it wants (np.ascontiguousarray, .contiguous())";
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
            : ", and load with mmap=True or build the model under torch.device('meta')",
        ".",
        original.empty()
            ? ""
            : " Or `del " + original + "` after the call, which frees it for what follows.");
  }
  const std::string where = facts.library.package.empty()
                                ? ""
                                : "The copy is made inside " + InLibrary(facts.library) + ". ";
  const char* of_one_block = facts.copy.is_one_block ? CureOfOneBlock(finding) : nullptr;
  std::string cure = where + (of_one_block != nullptr ? of_one_block : general);
  if (original.empty() || copy.empty() || original == copy) return cure;
  return absl::StrCat(
      cure, " If the original is not needed again, `del ", original, "`",
      of_one_block != nullptr ? " frees it for what follows, but not during the copy." : ".");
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
  if (!facts.owner.empty())
    return absl::StrCat("`", ExpressionOf(facts.owner),
                        "` keeps all that it is given: call its reset() once you have its result, "
                        "such as after each epoch.");
  if (finding.cause == analysis::Cause::kGrowingBuffer) {
    return absl::StrCat("Each step copies all of ", name,
                        " into a larger buffer. Keep only what is "
                        "needed, or collect the pieces and join them once.");
  }
  return absl::StrCat("If not all of ", name,
                      " is needed, keep summaries, write it out, or bound it "
                      "(collections.deque(maxlen=...), functools.lru_cache).");
}

std::string AdviceOnUnheldGrowth(const analysis::Finding& finding) {
  const analysis::Facts& facts = finding.facts;
  const std::string where =
      facts.library.package.empty() ? "native code" : InLibrary(facts.library);
  if (facts.sort == analysis::Sort::kObjects) {
    return "An extension that these objects were passed to most likely keeps a reference to them. "
           "Find "
           "which call does, and try a newer release of its library.";
  }
  if (facts.sort == analysis::Sort::kPool) {
    return absl::StrCat(
        "It is inside ", where,
        ", which has an allocator of its own. A small result that this "
        "loop keeps may pin the large buffers that it came from: rebuild it from its values.");
  }
  return absl::StrCat(
      "It is allocated inside ", where,
      finding.cause == analysis::Cause::kGrowingLoss ? ", and never freed"
                                                     : ", which may keep a cache",
      ". Look for a way to close, clear or bound it, or try a newer release. "
      "--native-holders tells whether any pointer still leads to it, and from where.");
}

std::string AdviceOnFreedHeap(const analysis::Finding& finding) {
  if (!finding.facts.library.package.empty())
    return "Have that allocator purge freed pages sooner, through its setting for decay or "
           "release.";
  if (finding.facts.thread_arenas > 0) {
    return absl::StrCat(
        "glibc gives threads arenas of their own, and each of ", finding.facts.thread_arenas,
        " keeps what its thread has freed. Set MALLOC_ARENA_MAX=1, so that they share one, or "
        "MALLOC_MMAP_THRESHOLD_=65536, so that large blocks stay out of them.");
  }
  const bool had_large_blocks =
      std::ranges::count(finding.sites, analysis::SiteRole::kFreed, &analysis::Site::role) > 0;
  return absl::StrCat(
      "The heap shrinks only from its end, so any block that lives on keeps the freed ones below "
      "it, and they fragment it. ",
      finding.facts.is_of_one_dnn
          ? "They are oneDNN's cache, which has an entry for each shape: pad the inputs to a few "
            "shapes, or set ONEDNN_PRIMITIVE_CACHE_CAPACITY=16 and LRU_CACHE_CAPACITY=16."
      : had_large_blocks
          ? "Call ctypes.CDLL(None).malloc_trim(0) after the large step, or set "
            "MALLOC_MMAP_THRESHOLD_=131072, so that large blocks stay out of the heap."
          : "Call ctypes.CDLL(None).malloc_trim(0) after the large step.");
}

}  // namespace whoholds::report
