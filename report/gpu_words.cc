#include "report/gpu_words.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/gpu/out_of_memory.h"
#include "report/finding_words.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using analysis::OutOfMemory;

constexpr const char* kExpandable = "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True";

struct Remedy {
  uint64_t frees = 0;
  std::string text;
};

Remedy MendFindings(const analysis::Report& report, const std::vector<size_t>& indices) {
  uint64_t held = 0;
  std::vector<size_t> numbers;
  for (const size_t index : indices) {
    held += report.findings[index].at_refusal;
    numbers.push_back(index + 1);
  }
  if (indices.size() > 1)
    return {held, absl::StrCat("Mend findings ", absl::StrJoin(numbers, " and "),
                               ", which together held ", FormatBytes(held), " then.")};
  return {held, absl::StrCat("Finding ", numbers[0], " held ", FormatBytes(held), " then. ",
                             WordsOf(report.findings[indices[0]]).advice)};
}

std::string AdviceOnBatch(const OutOfMemory& failure) {
  const uint64_t by_batch = failure.facts.by_batch;
  const uint64_t percent = (by_batch - failure.lacking) / std::max<uint64_t>(by_batch / 100, 1);
  // The rest of the step is unknown, and needs memory too.
  const uint64_t parts = std::max<uint64_t>(2, (100 / std::max<uint64_t>(percent, 1)) + 1);
  return absl::StrCat(
      "Make the batch or its sequences smaller: ", FormatBytes(by_batch),
      " grows with them, this request included. The rest of the step needs room too, so start with "
      "1/",
      parts, " of the size.",
      failure.facts.activations >= failure.lacking
          ? " To keep the batch, accumulate gradients or use torch.utils.checkpoint."
          : "");
}

// The graphs that a finding is about are no part of the step.
void AddRemediesOfStep(const analysis::Report& report, const OutOfMemory& failure,
                       std::vector<Remedy>& remedies) {
  const OutOfMemory::Facts& facts = failure.facts;
  for (const analysis::Finding& finding : report.findings) {
    if (finding.cause == analysis::Cause::kUnusedAutograd &&
        finding.at_refusal >= facts.by_batch / 2)
      return;
  }
  if (facts.is_in_step && facts.by_batch > failure.lacking)
    remedies.push_back({facts.by_batch / 2, AdviceOnBatch(failure)});
  if (!facts.is_training && facts.activations >= failure.lacking) {
    // A program's first step of training looks the same.
    remedies.push_back(
        {facts.has_trained ? facts.by_batch : 0,
         absl::StrCat(FormatBytes(facts.activations),
                      " is saved for a backward pass, and none has followed this call yet. If it "
                      "does not train, run it under torch.no_grad().")});
  }
  if (!facts.is_in_optimizer) return;
  if (facts.is_in_foreach) {
    remedies.push_back({1,
                        "The optimizer makes working copies of all parameters at once. Pass it "
                        "fused=True or foreach=False."});
  }
  remedies.push_back({0,
                      "The optimizer does not fit beside the model and its gradients. Choose one "
                      "with less state, train fewer parameters, or shard it over several GPUs."});
}

// When nothing was held wrongly, the program asks for too much.
std::string AdviceOnSize(const OutOfMemory& failure) {
  const uint64_t fits = SaturatingSub(failure.requested, failure.lacking);
  const std::string smaller = fits > 0 ? absl::StrCat("ask for at most ", FormatBytes(fits),
                                                      " at a time, in pieces or in a smaller type.")
                                       : "";
  if (failure.lacking > failure.in_use + failure.cached)
    return "Freeing all that this process holds would not have been enough" +
           (fits > 0 ? ": " + smaller : ".");
  return absl::StrCat("Drop ", FormatBytes(failure.lacking),
                      " of what was there before this line runs",
                      failure.facts.shares_ram ? ", on the GPU or on the host, which share one RAM"
                                               : ", or move it to the host",
                      fits > 0 ? "; or " + smaller : ".");
}

}  // namespace

std::string DescribeFragmentation(const analysis::Fragmentation& fragmentation) {
  std::string text = absl::StrCat(
      "Of the ", FormatBytes(fragmentation.free), " free in torch's cache, the largest piece is ",
      FormatBytes(fragmentation.largest_free), ", and ", FormatBytes(fragmentation.split_up),
      " is in segments that also hold tensors.");
  if (!fragmentation.expandable_saves) return text;
  const uint64_t saves = *fragmentation.expandable_saves;
  if (saves == 0) return text + " Expandable segments would save nothing.";
  return absl::StrCat(text, " ", kExpandable, " would save about ", FormatBytes(saves), ".");
}

std::string DescribePin(const analysis::Fragmentation::Pin& pin) {
  return absl::StrCat(FormatBytes(pin.bytes), " of tensors keep ", FormatBytes(pin.keeps),
                      " free in ", Count(pin.segments, "segment"));
}

std::string DescribeCallers(const analysis::Site& site) {
  constexpr size_t kMostCallers = 3;
  std::vector<std::string> callers;
  for (const analysis::Frame& frame : site.stack) {
    if (frame.user && frame.python && (frame.file != site.file || frame.line != site.line))
      callers.push_back(DescribePlace({.file = frame.file, .line = frame.line}));
  }
  // The outermost tell training from evaluation.
  return absl::StrJoin(std::span(callers).last(std::min(callers.size(), kMostCallers)), ", ");
}

std::string DescribeLack(const OutOfMemory& failure) {
  if (!failure.room) return "";
  const std::string room = absl::StrCat("the GPU had ", FormatBytes(failure.room->free),
                                        " free of ", FormatBytes(failure.room->capacity));
  return failure.facts.hit_limit ? "nothing: " + room
                                 : absl::StrCat(FormatBytes(failure.lacking), ": ", room);
}

std::vector<std::string> AdviceOnRefusal(const analysis::Report& report) {
  if (!report.out_of_memory) return {};
  const OutOfMemory& failure = *report.out_of_memory;
  // An older recording does not say how much was lacking.
  if (!failure.room) return {};
  std::vector<Remedy> remedies;
  if (const std::vector<size_t> indices = analysis::FindingsThatMakeRoom(report); !indices.empty())
    remedies.push_back(MendFindings(report, indices));
  if (failure.facts.expandable_fits) {
    remedies.push_back({failure.cached, absl::StrCat("There was room, but not in one piece. Set ",
                                                     kExpandable, ".")});
  }
  if (failure.facts.hit_limit) {
    remedies.push_back(
        {failure.room->free,
         "The GPU had room, so a limit refused it, or another program had just let go. Raise the "
         "limit, such as that of torch.cuda.set_per_process_memory_fraction."});
  }
  AddRemediesOfStep(report, failure, remedies);
  if (remedies.empty()) return {AdviceOnSize(failure)};
  // More requests were to come, so the more that it frees the better.
  std::ranges::stable_sort(remedies, std::greater(), &Remedy::frees);
  std::vector<std::string> advice(remedies.size());
  std::ranges::transform(remedies, advice.begin(), &Remedy::text);
  return advice;
}

}  // namespace whoholds::report
