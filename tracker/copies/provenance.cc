#include "tracker/copies/provenance.h"

#include <algorithm>

#include "platform/exclusive.h"

namespace whoholds::tracker {
namespace {

using OriginPart = IntervalMap<Origin>::Item;

std::vector<OriginPart> OriginsOf(const Block& block, Range offsets) {
  if (block.file != nullptr) return {{offsets, {block.file, block.file_offset + offsets.begin}}};
  return block.links().origins.In(offsets);
}

// Lets the block stand for its parts of files, where no older block does.
void OfferAsHolder(Block& block, Range offsets) {
  for (const auto& [range, origin] : block.links().origins.In(offsets)) {
    if (origin.converted) continue;
    origin.file->holders.Fill(Range::Of(origin.offset, range.size()), {&block, range.begin});
  }
}

bool DescendsFrom(const Block& block, const Block& ancestor, int& steps_left) {
  if (&block == &ancestor) return true;
  const auto through = [&](const CopyEdge* edge) {
    --steps_left;
    return steps_left > 0 && DescendsFrom(*edge->source, ancestor, steps_left);
  };
  return std::ranges::any_of(block.links().scattered_in, through) ||
         std::ranges::any_of(block.links().copied_in,
                             [&](const auto& in) { return through(in.second); });
}

// The edge that skips the block in which `first` ends and `second` starts. `first` has a layout.
std::optional<CopyEdge> Compose(const CopyEdge& first, CopyEdge second) {
  if (!second.matches.empty() || !first.to.Contains(second.from)) return std::nullopt;
  const Layout& outer = *first.layout;
  const DType middle = outer.destination_type;
  const uint64_t skipped = second.from.begin - first.to.begin;
  if (skipped % SizeOf(middle) != 0 || second.from.size() % SizeOf(middle) != 0)
    return std::nullopt;
  Layout layout =
      second.layout.value_or(Layout::Cast(middle, middle, second.from.size() / SizeOf(middle)));
  if (layout.source_type != middle) return std::nullopt;
  layout.source_type = outer.source_type;
  if (outer.IsLinear()) {
    const uint64_t start = skipped / SizeOf(middle) * SizeOf(outer.source_type);
    second.from = Range::Of(first.from.begin + start, layout.SourceSpan());
  } else if (layout.IsLinear() && second.from == first.to && outer.FillsDestination()) {
    layout.dimensions = outer.dimensions;
    second.from = first.from;
  } else {
    return std::nullopt;
  }
  second.source = first.source;
  second.since = std::max(first.since, second.since);
  second.relation |= first.relation;
  second.layout = std::move(layout);
  return second;
}

// An upload is a copy of what was put into the pinned buffer, whose own life may be hidden in a
// cache.
void SkipStaging(CopyEdge& edge) {
  if (edge.source->memory != Memory::kPinned || !edge.destination->IsOnDevice()) return;
  const auto in = edge.source->links().copied_in.upper_bound(edge.from.begin);
  if (in == edge.source->links().copied_in.end()) return;
  const CopyEdge& staged = *in->second;
  if (!staged.IsPlain() || staged.presumed || !staged.to.Contains(edge.from)) return;
  edge.source = staged.source;
  edge.from = edge.from.Rebase(staged.to.begin, staged.from.begin);
}

// Another block that holds the same bytes as one that is going.
struct Heir {
  Place place;
  ProgramTime since{};
  uint8_t relation = 0;
  bool presumed = false;

  Heir Advanced(uint64_t bytes) const { return {place.Advanced(bytes), since, relation, presumed}; }
  friend bool operator==(const Heir&, const Heir&) = default;
};

}  // namespace

void Provenance::Copied(CopyEdge edge, DType type, const Shape& shape) {
  Block& block = *edge.destination;
  const std::vector<OriginPart> origins = OriginsOf(*edge.source, edge.from);
  if (edge.FillsDestination()) {
    Overwritten(block, edge.to);
  } else {
    // Copies into other columns of the same rows stay; one into these columns is replaced.
    for (CopyEdge* earlier : edges_.Into(block, edge.to)) {
      if (earlier->FillsDestination() || earlier->to == edge.to) edges_.Take(*earlier);
    }
  }
  const bool reads_all = !edge.layout || edge.layout->SourceBytes() == edge.from.size();
  if (edge.source->file != nullptr && reads_all) files_.Touched(*edge.source, edge.from);
  InheritOrigins(edge, origins);
  edge.source->saved |= block.writes_file;
  block.filled_by = edge.stack;
  edge.since = edge.opened = context_.clock.Now();
  SkipStaging(edge);
  const uint64_t bytes = edge.Bytes();
  const CopyEdge* added = edges_.Add(std::move(edge));
  if (added == nullptr) return;
  added->site->state.total_bytes += bytes;
  if (!shape.empty()) ledger_.SetShape(*added, type, shape);
}

bool Provenance::Found(CopyEdge edge) {
  int steps_left = 64;
  if (DescendsFrom(*edge.source, *edge.destination, steps_left) || IsRemains(edge)) return false;
  if (edge.destination->links().origins.In(edge.to).empty()) {
    InheritOrigins(edge, OriginsOf(*edge.source, edge.from));
  }
  return edges_.Add(std::move(edge)) != nullptr;
}

void Provenance::Read(Block& block, Range offsets, Origin origin, StackId stack) {
  Overwritten(block, offsets);
  block.filled_by = stack;
  const Range part = Range::Of(origin.offset, offsets.size());
  files_.Read(*origin.file, part);
  // Whatever already holds these bytes of the file: a copy if there is one, else a mapping.
  IntervalMap<Place> twins;
  for (const auto& [range, place] : origin.file->holders.In(part)) twins.Assign(range, place);
  for (auto it = origin.file->mappings.rbegin(); it != origin.file->mappings.rend(); ++it) {
    for (const Range piece : (*it)->links().pieces) {
      const Range shared = piece.Rebase(0, (*it)->file_offset).Clip(part);
      if (!shared.empty()) twins.Fill(shared, {*it, shared.begin - (*it)->file_offset});
    }
  }
  const ProgramTime now = context_.clock.Now();
  for (const auto& [range, twin] : twins.In(part)) {
    edges_.Add({.source = twin.block,
                .destination = &block,
                .from = Range::Of(twin.offset, range.size()),
                .to = range.Rebase(part.begin, offsets.begin),
                .stack = stack,
                .relation = recording::kSameFile,
                .since = now,
                .opened = now,
                .presumed = twin.block->file != nullptr});
  }
  AddOrigin(block, offsets, origin);
}

void Provenance::Mapped(Block& mapping) {
  const ProgramTime now = context_.clock.Now();
  for (const auto& [range, holder] :
       mapping.file->holders.In(mapping.Whole().Rebase(0, mapping.file_offset))) {
    const Range to = Range::Of(holder.offset, range.size());
    // Readers map a file once for its header and again for its data; the later one will be read.
    for (CopyEdge* earlier : edges_.Into(*holder.block, to)) {
      if (earlier->presumed && now < earlier->since + kLasting) edges_.Take(*earlier);
    }
    edges_.Add({.source = &mapping,
                .destination = holder.block,
                .from = range.Rebase(mapping.file_offset, 0),
                .to = to,
                .stack = holder.block->stack,
                .relation = recording::kSameFile,
                .since = now,
                .opened = now,
                .presumed = true});
  }
}

bool Provenance::Freed(Block& block) {
  for (const CopyEdge* edge : block.links().copied_out) RememberRemains(*edge, block);
  for (const auto& [end, edge] : block.links().copied_in) RememberRemains(*edge, block);
  return Retire(block, block.Whole(), true);
}

void Provenance::RememberRemains(const CopyEdge& edge, const Block& freed) {
  if (!edge.IsPlain() || edge.InvolvesDevice()) return;
  const bool is_source = edge.source == &freed;
  remains_[remains_seen_++ % remains_.size()] = {
      .twin = (is_source ? edge.destination : edge.source)->id,
      .addresses = freed.AddressesOf(is_source ? edge.from : edge.to),
      .twin_offset = (is_source ? edge.to : edge.from).begin,
      .stack = freed.stack};
}

// malloc may return memory that still holds a freed copy. Ignore that match, unless one stack
// allocated both: that line has most likely made the same copy again.
bool Provenance::IsRemains(const CopyEdge& edge) const {
  const Range addresses = edge.destination->AddressesOf(edge.to);
  return edge.IsPlain() && std::ranges::any_of(remains_, [&](const Remains& old) {
           return old.twin == edge.source->id && old.stack != edge.destination->stack &&
                  old.addresses.Overlaps(addresses) &&
                  old.addresses.begin - old.twin_offset == addresses.begin - edge.from.begin;
         });
}

bool Provenance::Retire(Block& block, Range offsets, bool settle) {
  if (!block.HasEdges() && block.links().origins.empty()) return false;
  std::vector<CopyEdge> closed;
  if (block.HasEdges()) {
    std::vector<CopyEdge*> edges = edges_.Into(block, offsets);
    std::ranges::copy(edges_.OutOf(block, offsets), std::back_inserter(edges));
    closed = Close(std::move(edges), settle);
  }
  RemoveOrigins(block, offsets);
  const bool at_peak = std::ranges::any_of(
      closed, [&](const CopyEdge& edge) { return ledger_.HasCopiesAtPeak(*edge.site); });
  if (!closed.empty()) Reconnect(block, std::move(closed));
  return at_peak;
}

std::vector<CopyEdge> Provenance::Close(std::vector<CopyEdge*> edges, bool settle) {
  std::ranges::sort(edges, {},
                    [](const CopyEdge* edge) { return std::pair(edge->since, edge->id); });
  const ProgramTime now = context_.clock.Now();
  std::vector<CopyEdge> closed;
  const auto close_all = [&] {
    for (CopyEdge* edge : edges) {
      const bool differs = settle && !ledger_.Settle(*edge, now);
      edge->destination->changed |= differs;
      CopyEdge taken = edges_.Take(*edge);
      if (!differs) closed.push_back(std::move(taken));
    }
  };
  const bool needs_descriptors = settle && std::ranges::any_of(edges, [&](const CopyEdge* edge) {
                                   const Memory memory = edge->source->memory;
                                   return (memory == Memory::kFile || memory == Memory::kShared) &&
                                          ledger_.Matters(*edge, now);
                                 });
  if (needs_descriptors) {
    platform::ShareOwnDescriptors(close_all);
  } else {
    close_all();
  }
  return closed;
}

void Provenance::Reconnect(const Block& gone, std::vector<CopyEdge> edges) {
  // The block's own source stands in for it; where it has none, its oldest copy does.
  IntervalMap<Heir> heirs;
  std::vector<const CopyEdge*> conversions;
  for (const CopyEdge& in : edges) {
    if (in.destination != &gone) continue;
    if (in.layout) conversions.push_back(&in);
    if (in.IsPlain()) {
      heirs.Fill(in.to, {{in.source, in.from.begin}, in.since, in.relation, in.presumed});
    }
  }
  const ProgramTime now = context_.clock.Now();
  for (CopyEdge& out : edges) {
    if (out.source != &gone) continue;
    out.opened = now;
    if (out.IsPlain()) OfferAsHolder(*out.destination, out.to);
    for (const CopyEdge* conversion : conversions) {
      if (auto composed = Compose(*conversion, out)) edges_.Add(*std::move(composed));
    }
    for (const auto& [range, heir] : heirs.In(out.from)) {
      if (!out.IsPlain() && (range != out.from || !out.layout)) continue;
      CopyEdge edge = out.IsPlain() ? PartOf(out, &CopyEdge::from, range) : out;
      edge.source = heir.place.block;
      edge.from = Range::Of(heir.place.offset, range.size());
      edge.since = std::max(edge.since, heir.since);
      edge.relation |= heir.relation;
      edge.presumed = heir.presumed;
      if (gone.file != nullptr) edge.relation |= recording::kSameFile;
      edges_.Add(std::move(edge));
    }
    if (out.IsPlain()) heirs.Fill(out.from, {{out.destination, out.to.begin}, out.since});
  }
}

void Provenance::InheritOrigins(const CopyEdge& edge, const std::vector<OriginPart>& origins) {
  if (origins.empty()) return;
  if (edge.IsPlain()) {
    for (const auto& [range, origin] : origins) {
      AddOrigin(*edge.destination, range.Rebase(edge.from.begin, edge.to.begin), origin);
    }
  } else if (edge.FillsDestination()) {
    AddOrigin(*edge.destination, edge.to, {origins[0].value.file, origins[0].value.offset, true});
  }
}

void Provenance::AddOrigin(Block& block, Range offsets, Origin origin) {
  // A file mapping's own cost comes from the kernel; a pool's bytes have no known lifetime.
  if (block.file != nullptr || block.pool) return;
  if (const OriginPart* last = block.links().origins.Before(offsets.begin);
      last != nullptr && !origin.converted &&
      offsets.begin - last->range.end <= context_.options.min_size &&
      last->value.Advanced(offsets.begin - last->range.begin) == origin) {
    // The gap came through a reader's buffer, in copies too small to be seen.
    origin = last->value.Advanced(last->range.size());
    offsets.begin = last->range.end;
    files_.Read(*origin.file, Range::Of(origin.offset, offsets.size()));
  }
  block.EditLinks().origins.Assign(offsets, origin);
  files_.AddCopy(*origin.file, block, offsets.size());
  OfferAsHolder(block, offsets);
}

void Provenance::RemoveOrigins(Block& block, Range offsets) {
  if (block.links().origins.empty()) return;
  for (const auto& [range, origin] : block.links().origins.In(offsets)) {
    files_.RemoveCopy(*origin.file, block, range.size());
    if (origin.converted) continue;
    for (const auto& [part, holder] :
         origin.file->holders.In(Range::Of(origin.offset, range.size()))) {
      if (holder.block == &block && range.Overlaps(Range::Of(holder.offset, part.size()))) {
        origin.file->holders.Erase(part);
      }
    }
  }
  block.EditLinks().origins.Erase(offsets);
}

void Provenance::Recheck(absl::FunctionRef<bool()> may_go_on, ProgramTime horizon) {
  for (size_t left = edges_.all().size(); left > 0 && may_go_on(); --left) {
    auto next = edges_.all().lower_bound(next_recheck_);
    CopyEdge& edge = *(next != edges_.all().end() ? next : edges_.all().begin())->second;
    next_recheck_ = edge.id + 1;
    if (ledger_.Recheck(edge, horizon)) continue;
    edge.destination->changed = true;
    edges_.Take(edge);
  }
}

void Provenance::SettleAll(bool only_devices) {
  std::vector<CopyEdge*> edges;
  for (const auto& [id, edge] : edges_.all()) {
    if (!only_devices || edge->InvolvesDevice()) edges.push_back(edge.get());
  }
  Close(std::move(edges), true);
}

uint64_t Provenance::YoungBytes(ProgramTime now) const {
  uint64_t bytes = 0;
  for (const auto& [id, edge] : edges_.all()) {
    if (now < edge->since + kLasting && !edge->InvolvesDevice()) bytes += edge->open_bytes;
  }
  return bytes;
}

}  // namespace whoholds::tracker
