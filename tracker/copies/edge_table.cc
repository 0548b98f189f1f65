#include "tracker/copies/edge_table.h"

namespace whoholds::tracker {
namespace {

constexpr size_t kMostScattered = 256;

bool Continues(const CopyEdge& last, const CopyEdge& next, uint64_t largest_gap) {
  return last.IsPlain() && next.IsPlain() && last.source == next.source &&
         last.stack == next.stack && last.relation == next.relation &&
         next.to.begin - last.to.end <= largest_gap &&
         next.to.begin - last.to.end == next.from.begin - last.from.end;
}

}  // namespace

CopyEdge PartOf(CopyEdge edge, Range CopyEdge::* side, Range offsets) {
  const uint64_t start = (edge.*side).begin;
  const Range part = (edge.*side).Clip(offsets);
  edge.from = part.Rebase(start, edge.from.begin);
  edge.to = part.Rebase(start, edge.to.begin);
  return edge;
}

CopyEdge* EdgeTable::Add(CopyEdge edge) {
  Block& block = *edge.destination;
  if (edge.source == &block || edge.source->pool || block.pool || block.writes_file ||
      edge.to.empty() || block.links().scattered_in.size() >= kMostScattered) {
    return nullptr;
  }
  // The same bytes on two GPUs are data parallelism.
  if (block.IsOnDevice() && edge.source->IsOnDevice() && block.device != edge.source->device)
    return nullptr;
  const auto next = block.links().copied_in.upper_bound(edge.to.begin);
  if (next != block.links().copied_in.end() && next->second->to.Overlaps(edge.to)) return nullptr;
  // A buffered reader moves the few bytes between two large reads by small copies, which no hook
  // reports. The byte check will tell if the gap holds something else.
  if (next != block.links().copied_in.begin() &&
      Continues(*std::prev(next)->second, edge, context_.options.min_size)) {
    const CopyEdge last = Take(*std::prev(next)->second);
    const double weight = static_cast<double>(last.Bytes()) / (last.Bytes() + edge.Bytes());
    edge.since = edge.since - static_cast<Nanoseconds>(weight * edge.since.Since(last.since));
    edge.from.begin = last.from.begin;
    edge.to.begin = last.to.begin;
  }
  return Insert(std::move(edge));
}

CopyEdge* EdgeTable::Insert(CopyEdge edge) {
  edge.id = ++last_id_;
  CopyEdge* added = (edges_[last_id_] = std::make_unique<CopyEdge>(std::move(edge))).get();
  added->source->EditLinks().copied_out.insert(added);
  if (added->FillsDestination()) {
    added->destination->EditLinks().copied_in[added->to.end] = added;
  } else {
    added->destination->EditLinks().scattered_in.push_back(added);
  }
  ledger_.Open(*added);
  return added;
}

CopyEdge EdgeTable::Take(CopyEdge& edge) {
  ledger_.Withdraw(edge);
  edge.source->EditLinks().copied_out.erase(&edge);
  if (edge.FillsDestination()) {
    edge.destination->EditLinks().copied_in.erase(edge.to.end);
  } else {
    std::erase(edge.destination->EditLinks().scattered_in, &edge);
  }
  CopyEdge taken = std::move(edge);
  edges_.erase(taken.id);
  return taken;
}

std::vector<CopyEdge*> EdgeTable::Into(Block& block, Range offsets) {
  std::vector<CopyEdge*> found;
  for (auto it = block.links().copied_in.upper_bound(offsets.begin);
       it != block.links().copied_in.end() && it->second->to.begin < offsets.end; ++it) {
    found.push_back(it->second);
  }
  for (CopyEdge* edge : block.links().scattered_in) {
    if (edge->to.Overlaps(offsets)) found.push_back(edge);
  }
  CutTo(found, &CopyEdge::to, offsets);
  return found;
}

std::vector<CopyEdge*> EdgeTable::OutOf(Block& block, Range offsets) {
  std::vector<CopyEdge*> found;
  for (CopyEdge* edge : block.links().copied_out) {
    if (edge->from.Overlaps(offsets)) found.push_back(edge);
  }
  CutTo(found, &CopyEdge::from, offsets);
  return found;
}

void EdgeTable::CutTo(std::vector<CopyEdge*>& edges, Range CopyEdge::* side, Range offsets) {
  for (CopyEdge*& edge : edges) {
    if (!edge->IsPlain() || offsets.Contains(edge->*side)) continue;
    const CopyEdge whole = Take(*edge);
    for (const Range rest : {Range{0, offsets.begin}, Range{offsets.end, UINT64_MAX}}) {
      if ((whole.*side).Overlaps(rest)) Insert(PartOf(whole, side, rest));
    }
    edge = Insert(PartOf(whole, side, offsets));
  }
}

EdgeTable::~EdgeTable() {
  for (const auto& [id, edge] : edges_) {
    edge->source->EditLinks().copied_out.clear();
    edge->destination->EditLinks().copied_in.clear();
    edge->destination->EditLinks().scattered_in.clear();
  }
}

}  // namespace whoholds::tracker
