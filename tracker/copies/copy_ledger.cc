#include "tracker/copies/copy_ledger.h"

#include <algorithm>
#include <bit>

#include "tracker/blocks/file_table.h"

namespace whoholds::tracker {
namespace {

using recording::Overlap;

constexpr size_t kMostMoments = 16;
// A site with this many equal copies in a row has only one in 8 compared, and in the end one in 64.
constexpr uint64_t kRepeatedFrom = 64;
constexpr uint64_t kLongestRepeatStep = 64;

// A copy below the peak that lasted for less than this part of the run so far is not worth a proof.
constexpr uint64_t kPartsOfRunForProof = 32;

// Only blocks that a snapshot has seen can be shown with their holders.
void OfferAsPair(const CopyEdge& edge) {
  CopySite& site = *edge.site;
  const bool were_seen = edge.source->holding.WasSeen() && edge.destination->holding.WasSeen();
  if (site.state.source_block != BlockId{} && (!were_seen || edge.Bytes() <= site.bytes_of_pair))
    return;
  site.bytes_of_pair = were_seen ? edge.Bytes() : 0;
  site.state.source_block = edge.source->id;
  site.state.destination_block = edge.destination->id;
  site.state.source_address = edge.source->AddressesOf(edge.from).begin;
  site.state.destination_address = edge.destination->AddressesOf(edge.to).begin;
}

void Prolong(recording::CopySiteRecord& state, const CopyEdge& edge, ProgramTime now) {
  if (!state.first_opened.IsSet() || edge.opened < state.first_opened)
    state.first_opened = edge.opened;
  state.last_closed = now;
}

void Include(Overlap& overlap, ProgramTime begin, uint64_t bytes, Nanoseconds lasted) {
  overlap.bytes += bytes;
  ++overlap.count;
  overlap.begin = std::max(overlap.begin, begin);
  overlap.longest = std::max(overlap.longest, lasted);
}

// The file that the edge's bytes came from, going by the middle of its source.
Origin OriginOf(const CopyEdge& edge) {
  const uint64_t middle = edge.from.begin + (edge.from.size() / 2);
  if (edge.source->file != nullptr) return {edge.source->file, edge.source->file_offset + middle};
  const auto* part = edge.source->links().origins.Find(middle);
  if (part == nullptr) part = edge.source->links().origins.Before(middle);
  if (part == nullptr || !part->range.Overlaps(edge.from)) return {};
  return part->value.Advanced(middle - part->range.begin);
}

}  // namespace

void MostAtOnce::Add(ProgramTime begin, ProgramTime end, uint64_t bytes, Nanoseconds lasted) {
  if (moments_.empty() || moments_.back().end != end) moments_.push_back({.end = end});
  for (Overlap& moment : moments_) {
    if (moment.end >= begin) Include(moment, begin, bytes, lasted);
  }
  // Whatever covers an earlier moment from now on covers the later ones too.
  for (size_t i = moments_.size() - 1; i > 0; --i) {
    if (moments_[i - 1].bytes <= moments_[i].bytes) moments_.erase(moments_.begin() + (i - 1));
  }
  if (moments_.size() <= kMostMoments) return;
  const auto loss = [&](size_t i) { return moments_[i].bytes - moments_[i + 1].bytes; };
  size_t cheapest = 1;
  for (size_t i = 2; i + 1 < moments_.size(); ++i) {
    if (loss(i) < loss(cheapest)) cheapest = i;
  }
  moments_.erase(moments_.begin() + cheapest);
}

void CopyLedger::Open(CopyEdge& edge) {
  const File* file = OriginOf(edge).file;
  const recording::FileId file_id = file != nullptr ? file->id : recording::FileId{};
  std::unique_ptr<CopySite>& site =
      sites_[{edge.stack, edge.destination->stack, edge.source->stack, file_id, edge.relation}];
  if (!site) {
    site = std::make_unique<CopySite>();
    site->state = {.copy_stack = edge.stack,
                   .destination_stack = edge.destination->stack,
                   .source_stack = edge.source->stack,
                   .file = file_id,
                   .relation = edge.relation,
                   .source_memory = edge.source->memory,
                   .destination_memory = edge.destination->memory,
                   .destination_allocator = edge.destination->allocator};
    if (edge.layout) {
      site->state.source_type = edge.layout->source_type;
      site->state.destination_type = edge.layout->destination_type;
    }
  }
  edge.site = site.get();
  edge.open_bytes = edge.equal_bytes = edge.whole_bytes = 0;
  edge.compared_whole = {};
  OfferAsPair(edge);
  if (site->state.open_count++ == 0) site->state.open_since = edge.since;
  SetOpenBytes(edge, edge.presumed ? 0 : edge.Bytes(), 0, 0);
}

void CopyLedger::Withdraw(CopyEdge& edge) {
  --edge.site->state.open_count;
  SetOpenBytes(edge, 0, 0, 0);
}

void CopyLedger::SetShape(const CopyEdge& edge, DType type, const Shape& shape) {
  recording::CopySiteRecord& state = edge.site->state;
  if (state.dimensions != 0) return;
  state.destination_type = type;
  state.dimensions = std::min(shape.size(), state.shape.size());
  std::copy_n(shape.begin(), state.dimensions, state.shape.begin());
  Publish(*edge.site);
}

bool CopyLedger::AtPeak(const CopyEdge& edge) const {
  // That peak is the host's. A copy to or from a device counts only if it lasts.
  return edge.opened <= context_.writer.header().peak.time && !edge.InvolvesDevice();
}

// The last tensors of a long load belong to the same fault as the first, however young they are.
bool CopyLedger::Lasted(const CopyEdge& edge, ProgramTime now) const {
  return now >= edge.since + kLasting || edge.opened <= edge.site->last_lasting_end ||
         context_.scopes_counting_brief_copies > 0;
}

bool CopyLedger::Matters(const CopyEdge& edge, ProgramTime now) const {
  return Lasted(edge, now) || AtPeak(edge);
}

bool CopyLedger::HasCopiesAtPeak(const CopySite& site) const {
  return site.state.at_peak.bytes > 0 &&
         site.state.peak_serial == context_.writer.header().peak.serial;
}

// A load that is repeated is assumed to be equal again, but only while the result could not make
// its finding larger.
bool CopyLedger::MayAssumeEqual(const CopyEdge& edge) const {
  const CopySite& site = *edge.site;
  const uint64_t step = std::min(std::bit_floor(site.equal_in_a_row) / 8, kLongestRepeatStep);
  return site.equal_in_a_row >= kRepeatedFrom && site.equal_in_a_row % step != 0 &&
         site.most_open_bytes <= site.state.lasting.bytes && !edge.presumed &&
         edge.open_bytes == edge.Bytes() && !AtPeak(edge) &&
         context_.options.verify == recording::Verify::kSampled &&
         context_.scopes_counting_brief_copies == 0;
}

// Sampling misses a copy of which a few rows were changed, so a finding is confirmed only if every
// byte was compared. No budget refuses that, but it is done once: for as many bytes as the site has
// held at one time, and again when that has grown by a quarter.
bool CopyLedger::NeedsProof(const CopyEdge& edge, ProgramTime now) {
  CopySite& site = *edge.site;
  const uint64_t settled = std::max(site.state.lasting.bytes, site.state.at_peak.bytes);
  const uint64_t stake = std::max(site.most_open_bytes, edge.presumed ? settled + edge.Bytes() : 0);
  if (!edge.presumed && stake > site.proof.stake + (site.proof.stake / 4))
    site.proof = {.stake = stake};
  const bool may_matter = AtPeak(edge) || edge.opened <= site.last_lasting_end ||
                          context_.scopes_counting_brief_copies > 0 ||
                          now.Since(edge.since) >= now.Since(context_.opened) / kPartsOfRunForProof;
  return may_matter && site.proof.tried < (edge.presumed ? stake : site.proof.stake) &&
         std::max(most_open_bytes_, stake) >= context_.options.min_finding / 8;
}

// A later copy may differ although the first did not. Short-lived copies are a job of their own, so
// that they cannot use up the share of the others.
std::optional<Job> CopyLedger::AskToCompareWhole(const CopyEdge& edge, ProgramTime now) {
  const recording::CopySiteRecord& state = edge.site->state;
  const uint64_t stake = std::max({state.open_bytes + state.lasting.bytes,
                                   state.open_bytes + state.at_peak.bytes, edge.Bytes()});
  // Where no verdict could enlarge the finding, the gaps between whole comparisons double.
  const bool is_repeat =
      !std::has_single_bit(edge.site->equal_in_a_row + 1) &&
      edge.site->most_open_bytes <= std::max(state.lasting.bytes, state.at_peak.bytes);
  if (stake < context_.options.min_finding / 4 || is_repeat) return std::nullopt;
  const Job job = Lasted(edge, now) ? Job::kComparison : Job::kBriefComparison;
  if (!context_.governor.Allows(job, {.bytes = 2 * edge.Bytes()}, edge.Bytes()))
    return std::nullopt;
  return job;
}

std::pair<Comparison, recording::Evidence> CopyLedger::Examine(const CopyEdge& edge,
                                                               ProgramTime now) {
  const bool is_garbage =
      edge.source->holding.IsPlainGarbage() || edge.destination->holding.IsPlainGarbage();
  const bool needs_proof = !is_garbage && NeedsProof(edge, now);
  if (!needs_proof && MayAssumeEqual(edge))
    return {{Verdict::kEqual, edge.Bytes()}, recording::kAssumed};
  if (!context_.can_compare || (edge.InvolvesDevice() && !context_.options.verify_device))
    return {{}, recording::kUnchecked};

  const bool is_full = context_.options.verify == recording::Verify::kFull;
  const std::optional<Job> job =
      is_full || needs_proof || is_garbage ? std::nullopt : AskToCompareWhole(edge, now);
  Depth depth = job || needs_proof ? Depth::kEveryByte : Depth::kSample;
  if (is_full) depth = Depth::kInPlace;
  const Task task(context_, job);
  Comparison result = Compare(context_.reader, edge, depth);
  // If the site's last whole comparison found an edit that samples missed, equal samples mean
  // nothing.
  bool& edits = edge.site->edits_sparsely;
  if (depth != Depth::kSample) edits = result.sampling_missed_it;
  if (depth != Depth::kSample) edge.site->proof.tried += edits ? edge.Bytes() : result.bytes;
  if (edits && result.verdict == Verdict::kEqual) result = {Verdict::kDifferent};
  const bool whole = depth >= Depth::kEveryByte && edge.matches.empty();
  return {result, whole ? recording::kEveryByte : recording::kSampled};
}

bool CopyLedger::Settle(CopyEdge& edge, ProgramTime now) {
  CopySite& site = *edge.site;
  if (!Matters(edge, now)) {
    Prolong(site.state, edge, now);
    return true;
  }
  auto [result, evidence] = Examine(edge, now);
  const bool all_equal = result.verdict == Verdict::kEqual && result.bytes == edge.Bytes();
  site.equal_in_a_row = all_equal ? site.equal_in_a_row + 1 : 0;
  if (result.verdict == Verdict::kUnknown && !edge.presumed) {
    result.bytes = edge.Bytes();
    evidence = recording::kUnchecked;
  }
  const bool was_whole = evidence == recording::kEveryByte && result.bytes > 0;
  // The kernel may have taken the source's pages back since they were last seen to be equal.
  if (edge.source->IsReclaimable() && result.verdict != Verdict::kDifferent &&
      edge.equal_bytes > result.bytes) {
    result.bytes = edge.equal_bytes;
    evidence = was_whole || edge.whole_bytes > 0 ? recording::kEveryByte : recording::kSampled;
  }
  if (result.bytes == 0) return result.verdict != Verdict::kDifferent;

  recording::CopySiteRecord& state = site.state;
  const Nanoseconds lasted = now.Since(edge.since);
  state.evidence |= evidence;
  if (evidence == recording::kEveryByte)
    state.whole_bytes = std::max(state.whole_bytes, site.proof.equal += result.bytes);
  if (context_.scopes_counting_brief_copies > 0) state.was_asked_for = 1;
  Prolong(state, edge, now);
  OfferAsPair(edge);
  edge.destination->counted_until = now;
  site.history.Add(context_, state, edge.opened, now, result.bytes);
  if (Lasted(edge, now)) {
    site.lasting.Add(edge.opened, now, result.bytes, lasted);
    state.lasting = site.lasting.Best();
    if (lasted >= kLasting) site.last_lasting_end = now;
  }
  if (const recording::PeakState& peak = context_.writer.header().peak; AtPeak(edge)) {
    if (std::exchange(state.peak_serial, peak.serial) != peak.serial) state.at_peak = {.end = now};
    Include(state.at_peak, edge.opened, result.bytes, lasted);
  }
  if (const Origin origin = OriginOf(edge); origin.file != nullptr) {
    const auto free = std::ranges::find(state.file_offsets, 0);
    if (free != state.file_offsets.end()) *free = origin.offset + 1;
  }
  Publish(site);
  return true;
}

// A kill gives no warning, so an open copy is compared whole each time its age has doubled.
bool CopyLedger::Recheck(CopyEdge& edge, ProgramTime horizon) {
  if (edge.InvolvesDevice() && !context_.options.verify_device) return true;
  const ProgramTime now = context_.clock.Now();
  const Nanoseconds wait = kLasting + (2 * edge.compared_whole.Since(edge.since));
  const bool was_asked = horizon == ProgramTime::Max();
  const bool is_due = !was_asked &&
                      (edge.compared_whole.IsSet() ? now : horizon) >= edge.since + wait &&
                      most_open_bytes_ >= context_.options.min_finding / 2;
  const bool is_whole =
      edge.matches.empty() &&
      (was_asked || (is_due && context_.governor.Allows(
                                   Job::kComparison, {.bytes = 2 * edge.Bytes()}, edge.Bytes())));
  const Task task(context_, is_whole && is_due ? std::optional(Job::kComparison) : std::nullopt);
  const Comparison result =
      Compare(context_.reader, edge, is_whole ? Depth::kEveryByte : Depth::kSample);
  if (is_whole) edge.compared_whole = now;
  OfferAsPair(edge);
  // The copy may still be waiting in its stream.
  if (edge.InvolvesDevice() && edge.equal_bytes == 0 && result.verdict == Verdict::kDifferent)
    return true;
  const uint64_t bytes =
      std::max(result.bytes, edge.source->IsReclaimable() ? edge.equal_bytes : 0);
  if (result.verdict != Verdict::kUnknown)
    SetOpenBytes(edge, bytes, bytes,
                 is_whole && result.bytes > 0 ? bytes : std::min(bytes, edge.whole_bytes));
  return result.verdict != Verdict::kDifferent;
}

void CopyLedger::SetOpenBytes(CopyEdge& edge, uint64_t open, uint64_t equal, uint64_t whole) {
  recording::CopySiteRecord& state = edge.site->state;
  open_bytes_ += open - edge.open_bytes;
  most_open_bytes_ = std::max(most_open_bytes_, open_bytes_);
  state.open_whole_bytes += whole - std::exchange(edge.whole_bytes, whole);
  state.open_bytes += open - std::exchange(edge.open_bytes, open);
  state.open_equal_bytes += equal - std::exchange(edge.equal_bytes, equal);
  edge.site->most_open_bytes = std::max(edge.site->most_open_bytes, state.open_bytes);
  Publish(*edge.site);
}

void CopyLedger::Publish(CopySite& site) {
  if (site.record != nullptr) {
    *site.record = site.state;
  } else if (site.state.evidence != 0 ||
             site.state.open_bytes >= context_.options.min_finding / 16) {
    site.record = context_.writer.Append(site.state);
  }
}

}  // namespace whoholds::tracker
