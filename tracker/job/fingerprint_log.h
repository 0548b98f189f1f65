// Hashes fixed windows of loaded and of large blocks, so that analysis can match them across
// processes.
#pragma once

#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "recording/format/job_format.h"
#include "tracker/blocks/block_table.h"
#include "tracker/blocks/file_table.h"

namespace whoholds::tracker {

class FingerprintLog {
 public:
  FingerprintLog(Context& context, BlockTable& blocks, FileTable& files)
      : context_(context), blocks_(blocks), files_(files) {}

  // Only then is a block worth hashing whole.
  static void ExpectOtherProcesses();

  // Hashes what files have filled, if that has grown: a worker may be killed without another event.
  void HashNewLoads();
  // Without a job, it must, and this is the last time.
  void HashAll(std::optional<Job> job);
  void OnFreeing(Block& block);
  void OnRemoved(const Block& block);

 private:
  struct Entry {
    recording::FingerprintRecord* record = nullptr;
    bool settled = false;  // Its last hashes were not of a block that was still being filled.
    Nanoseconds age_at_whole_hash = 0;
  };

  bool IsCandidate(const Block& block) const;
  void Hash(Block& block, ProgramTime now, bool is_last);
  bool WantsWholeHash(const Block& block, const Entry& entry, Nanoseconds age, bool is_last) const;

  Context& context_;
  BlockTable& blocks_;
  FileTable& files_;
  absl::flat_hash_map<BlockId, Entry> entries_;
  std::vector<recording::FingerprintRecord*> free_slots_;
  absl::flat_hash_map<std::tuple<StackId, recording::FileId, uint64_t>, uint32_t> dead_;
  size_t dead_count_ = 0;
  size_t slots_ = 0;
  uint64_t loaded_when_hashed_ = files_.copied();
  uint64_t most_loaded_ = files_.copied();
};

}  // namespace whoholds::tracker
