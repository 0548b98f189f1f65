// Compares the sides of a copy edge when the first of them dies, and folds the result into one
// record for each site.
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
  void Add(ProgramTime begin, ProgramTime end, uint64_t bytes, Nanoseconds lasted);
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
  ProgramTime last_lasting_end;
  uint64_t most_open_bytes = 0;
  // Of the latest proof: the bytes that it is for, those that were compared whole, and were equal.
  struct Proof {
    uint64_t stake = 0;
    uint64_t tried = 0;
    uint64_t equal = 0;
  } proof;
  uint64_t bytes_of_pair = 0;   // Of the copy whose sides the record names.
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
  bool Matters(const CopyEdge& edge, ProgramTime now) const;
  bool HasCopiesAtPeak(const CopySite& site) const;

  // Both return false if the sides differ. Settle is final; Recheck leaves word in case of a kill.
  bool Settle(CopyEdge& edge, ProgramTime now);
  // The edge is sure to live until `horizon`. That is Max() if the program asked.
  bool Recheck(CopyEdge& edge, ProgramTime horizon);

 private:
  using Key = std::tuple<StackId, StackId, StackId, recording::FileId, uint8_t>;

  bool AtPeak(const CopyEdge& edge) const;
  bool Lasted(const CopyEdge& edge, ProgramTime now) const;
  bool MayAssumeEqual(const CopyEdge& edge) const;
  bool NeedsProof(const CopyEdge& edge, ProgramTime now);
  // The job that would compare a repeat whole, if that is wanted and allowed.
  std::optional<Job> AskToCompareWhole(const CopyEdge& edge, ProgramTime now);
  std::pair<Comparison, recording::Evidence> Examine(const CopyEdge& edge, ProgramTime now);
  void SetOpenBytes(CopyEdge& edge, uint64_t open, uint64_t equal, uint64_t whole);
  void Publish(CopySite& site);

  Context& context_;
  uint64_t open_bytes_ = 0;  // Of all sites.
  uint64_t most_open_bytes_ = 0;
  absl::flat_hash_map<Key, std::unique_ptr<CopySite>> sites_;
};

}  // namespace whoholds::tracker
