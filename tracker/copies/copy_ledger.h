// Judges copy edges when their first side dies, and folds them into one record for each site.
#pragma once

#include <array>
#include <memory>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/block.h"
#include "tracker/context.h"
#include "tracker/copies/byte_check.h"
#include "tracker/copies/history.h"

namespace whoholds::tracker {

// The most bytes that were alive together, given intervals in the order in which they end.
class MostAtOnce {
 public:
  void Add(Nanoseconds begin, Nanoseconds end, uint64_t bytes, Nanoseconds lasted);
  recording::Overlap Best() const { return moments_.empty() ? recording::Overlap{} : moments_[0]; }

 private:
  // The moments that can still turn out best: later ones hold less. Past a few, the closest
  // neighbours merge, which can only lower the answer.
  std::vector<recording::Overlap> moments_;
};

struct CopySite {
  recording::CopySiteRecord state;
  recording::CopySiteRecord* record = nullptr;  // Made once there is something to say.
  MostAtOnce lasting;
  CopyHistory history;
  Nanoseconds last_lasting_end = 0;
  uint64_t most_open_bytes = 0;
  uint64_t equal_in_a_row = 0;  // Verdicts that covered the whole edge.
  bool edits_sparsely = false;  // Its last thorough check found a change that sampling had missed.
};

class CopyLedger {
 public:
  explicit CopyLedger(Context& context) : context_(context) {}

  // Every edge is opened once and withdrawn once.
  void Open(CopyEdge& edge);
  void Withdraw(CopyEdge& edge);
  void SetShape(const CopyEdge& edge, DType type, const Shape& shape);

  // Whether a verdict on the edge could become a finding.
  bool Matters(const CopyEdge& edge, Nanoseconds now) const;
  bool HasCopiesAtPeak(const CopySite& site) const;

  // Both return false if the sides differ. Settle is final; Peek leaves word in case of a kill.
  bool Settle(CopyEdge& edge, Nanoseconds now);
  bool Peek(CopyEdge& edge);

  // In a forked child, after all edges were dropped.
  void LeaveRecording() { sites_.clear(); }

 private:
  using Key = std::tuple<StackId, StackId, StackId, recording::FileId, uint8_t>;

  bool AtPeak(const CopyEdge& edge) const;
  bool Lasted(const CopyEdge& edge, Nanoseconds now) const;
  bool IsRoutine(const CopyEdge& edge) const;
  Depth ChooseDepth(const CopyEdge& edge, Nanoseconds now);
  Comparison Judge(const CopyEdge& edge, Depth depth);
  void SetOpenBytes(CopyEdge& edge, uint64_t open, uint64_t equal);
  void Publish(CopySite& site);

  Context& context_;
  absl::flat_hash_map<Key, std::unique_ptr<CopySite>> sites_;
  // Of passing copies and of lasting ones, so that the first cannot use up the second's share.
  std::array<uint64_t, 2> thoroughly_checked_{};
};

}  // namespace whoholds::tracker
