#include "report/finding_words.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "platform/range.h"
#include "recording/format/dtype.h"
#include "report/advice.h"
#include "report/typed_names.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using analysis::Cause;
using analysis::Facts;
using analysis::Finding;
using analysis::Words;

bool IsProven(const Finding& finding) {
  return finding.is_proven || finding.level == analysis::Level::kConfirmed;
}

// "8 tensors, in all 3 ranks" means 8 in each.
std::string CountInOne(const Finding& finding, const std::string& noun) {
  return Count(finding.count - finding.facts.merged_count, noun);
}

std::string CopyDetail(const Finding& finding) {
  const Facts::Copy& copy = finding.facts.copy;
  std::string detail = CountInOne(finding, copy.is_tensor ? "tensor" : "buffer");
  if (finding.cause == Cause::kKeptAfterUpload)
    detail += copy.shares_ram ? ", kept after the upload, in the same RAM"
                              : ", kept on the host after the upload";
  if (copy.Is(recording::kCast)) {
    absl::StrAppend(&detail, ", cast from ", std::string(Describe(copy.source_type).name), " to ",
                    std::string(Describe(copy.destination_type).name));
  }
  if (copy.Is(recording::kReordered)) detail += ", transposed";
  if (copy.Is(recording::kGathered)) detail += ", gathered row by row";
  return detail;
}

std::string CopyEvidence(const Finding& finding) {
  const Facts::Copy& copy = finding.facts.copy;
  if (!copy.was_compared) {
    if (copy.touches_device)
      return "the copy was seen, but a kernel may have changed it since; --verify-device compares "
             "the bytes";
    return copy.open ? "the copy was seen, but the process ended before its bytes were compared"
                     : "the copy was seen, but its bytes were not compared";
  }
  const bool converted = copy.Is(recording::kCast) || copy.Is(recording::kReordered);
  return absl::StrCat(
      IsProven(finding) ? "all " : "sampled ", converted ? "values" : "bytes", " were equal",
      copy.Is(recording::kCast) ? " after the cast" : "",
      copy.Is(recording::kReordered) ? " in transposed order" : "",
      copy.open ? " when they were last compared" : " when the first of the two was released",
      copy.Is(recording::kByContent) ? "; the copying was not seen, only the equal contents" : "",
      IsProven(finding) ? "" : "; a few may differ");
}

Words OfCopy(const Finding& finding, const char* advice) {
  return {CopyDetail(finding), CopyEvidence(finding), AdviceOnCopy(finding, advice)};
}

Words OfOutlived(const Finding& finding, const char* advice) {
  return {CountInOne(finding, "block") + ", outlived '" + finding.facts.outlived_scope + "'",
          "still allocated where the program expected everything from the scope to be gone",
          advice};
}

Words OfScan(const Finding& finding, const char* seen, const std::string& advice) {
  return {CountInOne(finding, "block"),
          absl::StrCat(
              seen, finding.facts.scanned_at_end ? " when the program ended" : " at the last scan",
              IsProven(finding) ? "" : ", but that scan may have missed a pointer",
              finding.facts.has_sampled_stacks
                  ? "; each line's share of the small blocks is an estimate"
                  : ""),
          advice};
}

Words OfLeak(const Finding& finding, const char* advice) {
  return OfScan(finding, "no pointer led to it from a global, a stack or a live block", advice);
}

Words OfHeld(const Finding& finding, const char* how, Words words) {
  words.detail = absl::StrCat(CountInOne(finding, "block"), ", ", how);
  if (finding.facts.extrapolated_bytes > 0) {
    absl::StrAppend(
        &words.evidence, "; ", finding.facts.extrapolated_bytes / kMiB,
        " MiB of it is inferred: the same code allocated it after the holders were seen");
  }
  if (finding.facts.has_several_holders)
    words.advice +=
        " Several references hold this memory: dropping one of them alone frees nothing.";
  return words;
}

Words OfCycle(const Finding& finding, const std::string& advice) {
  const Facts& facts = finding.facts;
  std::string evidence = "unreachable, and not collected before the program ended";
  if (facts.collections > 0) {
    evidence =
        absl::StrCat("freed only by the collector, in ", Count(facts.collections, "collection"),
                     facts.has_uncollected ? "; the rest was " + evidence : "");
  }
  std::string detail = CountInOne(finding, "block");
  if (finding.total_bytes > finding.bytes + (finding.bytes / 4))
    absl::StrAppend(&detail, " and ", FormatBytes(finding.total_bytes), " in all");
  return {detail, evidence, advice};
}

Words OfGrowth(const Finding& finding, const std::string& what, const std::string& advice) {
  const Facts& facts = finding.facts;
  const bool was_brief = finding.seconds < 2;
  const auto rate =
      static_cast<uint64_t>(std::clamp(facts.bytes_per_second * (was_brief ? 1 : 60), 0.0, 0x1p62));
  return {what + (facts.is_still_growing ? ", still growing" : ", piled up"),
          absl::StrCat("it grew with the work done, by ", FormatBytes(rate),
                       was_brief ? " a second" : " a minute",
                       facts.is_still_growing ? ", for as long as it was watched" : "",
                       finding.holders.empty() ? "; nothing was seen to refer to it" : ""),
          advice};
}

Words OfUnheld(const Finding& finding) {
  const analysis::Sort sort = finding.facts.sort;
  const std::string types = finding.facts.items.empty() ? "" : " (" + finding.facts.items + ")";
  return OfGrowth(finding,
                  sort == analysis::Sort::kObjects ? "Python objects" + types
                  : sort == analysis::Sort::kPool  ? "a library's own pool"
                                                   : "native blocks",
                  AdviceOnUnheldGrowth(finding));
}

Words OfUnused(const Finding& finding, const char* detail, const std::string& advice) {
  const std::string name = "`" + VariableOf(finding.cut) + "`";
  return {absl::StrCat(name, detail),
          absl::StrCat(name, " alone holds it, and no path through the code reads it again"),
          absl::StrCat(name, " is last used at line ", finding.sites[0].line, ". Drop it ",
                       finding.facts.drop_before != 0
                           ? absl::StrCat("before line ", finding.facts.drop_before)
                           : "after that, on every path",
                       " (`", VariableOf(finding.cut), " = None`)", advice, ".")};
}

Words OfUnreleased(const std::string& allocator, const std::string& advice) {
  return {"freed, but kept by " + allocator,
          "it stayed resident for as long as it was watched, and was not used again", advice};
}

Words OfLoad(const Finding& finding, const char* how, const char* advice) {
  const std::string processes = absl::StrCat(finding.facts.processes, " processes");
  return {how + processes,
          absl::StrCat(IsProven(finding) ? "all" : "sampled", " bytes were equal in ", processes,
                       " when they were last compared",
                       finding.facts.has_changed ? ", though changed since they were loaded" : ""),
          advice};
}

// It has no default, so that the compiler names a cause without words.
Words WordsOfCause(const Finding& finding) {
  const Facts& facts = finding.facts;
  switch (finding.cause) {
    case Cause::kPlainCopy:
      return OfCopy(
          finding,
          "Keep one of the two: use a view of the original, or drop it once it is copied.");
    case Cause::kBriefCopy:
      return OfCopy(
          finding,
          "Pass a view instead of a copy, or work in pieces, so that both are never whole "
          "at once.");
    case Cause::kCastCopy:
      return OfCopy(finding, "Drop each original once it is cast, or create it in the final type.");
    case Cause::kTransposedCopy:
      return OfCopy(finding,
                    "Keep only one layout: use the transposed view, or drop the original.");
    case Cause::kGatheredCopy:
      return OfCopy(
          finding,
          "Keep a view, or the indices of the rows, instead of the copy; or drop the original.");
    case Cause::kCopiedView:
      return OfCopy(finding,
                    "Keep the view and drop the copy, or close the file and drop its views once a "
                    "tensor is copied.");
    case Cause::kConvertedView:
      return OfCopy(finding,
                    "Store the file in the form you need, or close it and drop its views once they "
                    "are converted.");
    case Cause::kLoadedAgain:
      return OfCopy(finding,
                    "Load this part of the file once and share the result, or map the file.");
    case Cause::kCopiedAfterLoad:
      return OfCopy(finding,
                    "Drop what was loaded once it is copied, or use it in place, through a view or "
                    "a mapping of the file.");
    case Cause::kKeptAfterUpload:
      return OfCopy(
          finding,
          finding.facts.copy.shares_ram
              ? "This GPU has no memory of its own, so an upload is a second copy in the "
                "same RAM. Drop the host copy once it is uploaded, or load straight to the device."
              : "Drop the host copy once it is uploaded, or load straight to the device.");

    case Cause::kOutlivedScope:
      return OfOutlived(
          finding,
          "Drop the reference before the scope ends, or make the block outside the scope.");
    case Cause::kOutlivedInCycle:
      return OfOutlived(finding,
                        "Only a cycle holds it: make one of its references weak, or clear it.");

    case Cause::kLostBlock:
      return OfLeak(finding,
                    "Free it on every path, or give it to a std::unique_ptr or a container.");
    case Cause::kLostWithOwner:
      return OfLeak(finding,
                    "The block that points to it was lost too: free that, or give it to a "
                    "std::unique_ptr.");
    case Cause::kPointerCycle:
      return OfScan(
          finding,
          "the loop's own pointers account for its reference counts, and nothing else led to it",
          "Cut " + finding.cut +
              ": make one pointer in the loop a weak one, or reset it when the object is done "
              "with.");

    case Cause::kTraceback:
      return OfHeld(
          finding, "held by a traceback",
          {.evidence = "the only path runs through an exception's traceback",
           .advice = "Keep the message and not the exception, or clear its frames "
                     "(traceback.clear_frames). If you retry, do so after the except block."});
    case Cause::kCellOutput:
      return OfHeld(
          finding, "kept as a cell's output",
          {.evidence = "only IPython's history of outputs leads to it: Out, _ and their kin",
           .advice = "Run `%reset -f out`, and for the last three outputs also "
                     "`get_ipython().user_ns_hidden.update(_='', __='', ___='')`. A semicolon "
                     "after a cell's last line keeps its value out of that history."});
    case Cause::kFailedCell:
      return OfHeld(
          finding, "kept by a failed cell's traceback",
          {.evidence = "only the last exception leads to it, which IPython keeps for %debug",
           .advice = "Run `import gc, sys; ip = get_ipython(); sys.last_value = sys.last_exc = "
                     "sys.last_traceback = ip.InteractiveTB.tb = ip.last_execution_result = None; "
                     "gc.collect()`. Any one of those is enough to keep it."});
    case Cause::kUnusedAutograd:
      return OfHeld(
          finding, "saved for a backward that never came",
          {.evidence = "the only path runs through an autograd graph, and no backward pass read it",
           .advice =
               "Keep .item() or .detach() of the result, or compute it under torch.no_grad()."});
    case Cause::kCacheKey:
      return OfHeld(finding, "held as a cache key",
                    {.evidence = "the only path runs through the key of a cache",
                     .advice = "Key the cache by something small, use a WeakKeyDictionary, or keep "
                               "the cache on the instance (functools.cached_property)."});
    case Cause::kHook:
      return OfHeld(finding, "held by a hook",
                    {.evidence = "the only path runs through a hook",
                     .advice = "Remove the hook when done (handle.remove()), or have it keep a "
                               "summary and not the tensor."});
    case Cause::kIdleThread:
      return OfHeld(finding, "held by an idle thread",
                    {.evidence = "the only path starts at a local of a thread that waits for work",
                     .advice = "Delete the variable before the thread waits again, or handle each "
                               "job in a function of its own."});
    case Cause::kSmallViews:
      return OfHeld(
          finding, "kept whole by small views",
          {.evidence = "the live views cover at most a quarter of their storage",
           .advice = "Copy the part that you keep (.clone() or .copy()), so that the rest "
                     "can be freed."});
    case Cause::kObjectCycle:
      return OfCycle(finding, "Clear `" + ExpressionOf(finding.cut) +
                                  "` when the object is done with. If it only points back to an "
                                  "owner that outlives it, make it a weakref.proxy.");
    case Cause::kHookCycle:
      return OfCycle(finding,
                     "A hook refers back to what it is registered on. Keep the handle that "
                     "registering it returned, and call handle.remove() when done.");
    case Cause::kUnclosedCycle:
      return OfCycle(finding, "Close each " + facts.owner +
                                  " when it is done with: call .close(), or use a with block.");
    case Cause::kLibraryCycle:
      return OfCycle(
          finding,
          absl::StrCat("The cycle is inside ", facts.library.package, ", through ",
                       ExpressionOf(finding.cut),
                       ". Call gc.collect() after each such object is done with, or try a newer ",
                       facts.library.package, "."));
    case Cause::kTracebackCycle:
      return OfCycle(finding,
                     "The exception's traceback holds the frame that holds the exception: clear " +
                         finding.cut + " in a finally block, or keep only its message.");
    case Cause::kAutogradCycle:
      return OfCycle(finding, "The tensor's own autograd node holds it, through " + finding.cut +
                                  ": use ctx.save_for_backward, or keep a detached tensor.");
    case Cause::kClosureCycle:
      return OfCycle(finding,
                     "Cut " + finding.cut +
                         ": move the inner function out and pass it what it needs, or delete it "
                         "after use.");
    case Cause::kCycleWithoutPath:
      return OfCycle(
          finding,
          "No path was seen. Look for an object that refers back to whatever holds this memory.");

    case Cause::kNeverFreed:
      return {CountInOne(finding, "allocation"),
              absl::StrCat("no call freed it before its context or the program ended",
                           IsProven(finding) ? ""
                                             : ", unless a global's destructor tried after the "
                                               "runtime had unloaded; --native-holders tells"),
              "Free it when it is done with, or give it an owner that does, such as a "
              "std::unique_ptr with a deleter."};

    case Cause::kDanglingGraph:
      return {absl::StrCat("launched ", Count(facts.launches, "time"), " after ",
                           CountInOne(finding, "buffer"), " that it uses had been freed"),
              IsProven(finding) ? "a node of the graph has the buffer's address as a parameter"
                                : "a word in a kernel's parameters lies inside the buffer",
              "The graph now reads or writes memory that is no longer its own. Capture it again "
              "when a buffer is replaced, or update the buffer in place (copy_)."};
    case Cause::kSupersededGraphs:
      return {
          CountInOne(finding, "graph") + ", superseded but never evicted",
          facts.graph_lost_memory
              ? "a newer graph from this line runs, and memory that an old one uses is freed"
              : "a newer graph from this line does the same work, and the old ones never ran again",
          "Drop the old graph and its static buffers when you capture its replacement."};
    case Cause::kMultiplyingGraphs:
      return {CountInOne(finding, "graph") + ", still multiplying",
              "this line kept capturing until the end, and its older graphs never ran again",
              "Bound the cache of graphs, or pad the inputs to a few shapes."};
    case Cause::kPinnedPool:
      return {
          "the pool of a destroyed graph, pinned by its output",
          "a tensor from the private pool outlived the last graph that was seen to use the pool",
          "Clone the outputs that must outlive the graph, and drop the graph's own."};

    case Cause::kCopiedPages:
      return {
          absl::StrCat("pages of ", CountInOne(finding, "object"), ", copied by ",
                       Count(facts.processes, "forked worker")),
          "sampled pages of these objects were shared at the fork, and later private to each child",
          "Reading a Python object writes its reference count, which copies its page. Keep the "
          "data in a few large buffers (a numpy array, a tensor, an Arrow table, or pickled "
          "records in one byte array), and make objects only as they are needed."};

    case Cause::kGrowingContainer:
      return OfGrowth(
          finding,
          (finding.count > 0
               ? CountInOne(finding,
                            facts.sort == analysis::Sort::kObjects ? "small object" : "block")
               : "objects and their buffers") +
              " (" + facts.items + ")",
          AdviceOnGrowth(finding));
    case Cause::kGrowingBuffer:
      return OfGrowth(finding, "one buffer (" + facts.items + ")", AdviceOnGrowth(finding));
    case Cause::kGrowingUnheld:
    case Cause::kGrowingLoss:
      return OfUnheld(finding);
    case Cause::kDeadVariable:
      return OfUnused(finding, ", kept after its last use", "");
    case Cause::kLastRound:
      return OfUnused(finding, ", kept from the loop's last round",
                      ", so that it is gone while the next is computed");
    case Cause::kFreedInHeap:
      return OfUnreleased(facts.library.package.empty() ? "glibc's malloc" : facts.library.package,
                          AdviceOnFreedHeap(finding));
    case Cause::kSparseArenas:
      return OfUnreleased("Python's allocator",
                          "An arena goes back only when all its objects are gone, and a few that "
                          "live on are spread over all. Make those before the others or after "
                          "them, or do the work in a child process.");
    case Cause::kIdleArenas:
      return {"kept by the arena of " + facts.library.package,
              "it grew for a call, and samples of it did not change afterwards",
              "The arena keeps the size of the largest call. If such calls are rare, set "
              "enable_cpu_mem_arena = False in the SessionOptions, or give them RunOptions with "
              "add_run_config_entry('memory.enable_memory_arena_shrinkage', 'cpu:0')."};
    case Cause::kRepeatedLoad:
      return OfLoad(
          finding, "loaded privately by ",
          "Map the file so that its pages are shared (np.load(mmap_mode='r'), "
          "torch.load(mmap=True)), or load it once, before forking or into shared memory.");
    case Cause::kPickledArgument:
      return OfLoad(
          finding, "pickled to each worker, and held by ",
          "A spawned worker gets its own copy of its arguments. Put the data in shared "
          "memory (tensor.share_memory_(), multiprocessing.shared_memory), or map it from "
          "a file.");
  }
  return {};
}

// "0-3, 6"
std::string ListRanks(const std::vector<int64_t>& ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? absl::StrCat(ranks[first])
                                 : absl::StrCat(ranks[first], "-", ranks[last]));
  }
  return absl::StrJoin(runs, ", ");
}

// Empty outside a job.
std::string WhereInJob(const Finding& finding) {
  const Facts& facts = finding.facts;
  if (finding.ranks.size() == facts.job_ranks && facts.job_ranks > 1)
    return absl::StrCat(", in all ", facts.job_ranks, " ranks");
  if (!finding.ranks.empty()) {
    return absl::StrCat(facts.job_ranks > 1 ? ", only in rank" : ", in rank",
                        finding.ranks.size() > 1 ? "s " : " ", ListRanks(finding.ranks));
  }
  if (facts.job_hosts <= 1) return "";
  return facts.hosts.size() == 1 ? ", only on " + facts.hosts[0]
                                 : ", on " + Count(facts.hosts.size(), "host");
}

}  // namespace

Words WordsOf(const Finding& finding) {
  if (finding.saved_words) return *finding.saved_words;
  Words words = WordsOfCause(finding);
  const Facts& facts = finding.facts;
  if (!facts.scope.empty() && facts.scope != facts.outlived_scope)
    absl::StrAppend(&words.detail, ", in '", facts.scope, "'");
  words.detail += WhereInJob(finding);
  if (finding.is_proven && finding.level != analysis::Level::kConfirmed)
    words.evidence += finding.burden.is_librarys
                          ? "; but it is a library's working copy"
                          : "; but it was not held for long, and the fix saves little";
  return words;
}

}  // namespace whoholds::report
