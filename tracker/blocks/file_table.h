// The files that the program maps or reads, and what each costs.
#pragma once

#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "platform/files.h"
#include "tracker/blocks/block.h"
#include "tracker/blocks/page_set.h"
#include "tracker/context.h"

namespace whoholds::tracker {

struct File {
  recording::FileId id{};  // Zero for a file too small to report.
  std::string path;        // Only with an id.
  uint64_t size = 0;
  std::vector<Range> tensors;    // Those that are large enough to follow.
  std::vector<Block*> mappings;  // Oldest first.
  IntervalMap<Place> holders;    // For each part, the oldest live copy.

  // Between scans, `resident` grows by the pages that copies were seen to read.
  PageSet resident;
  PageSet used;
  uint64_t copied = 0;
  uint64_t uploaded = 0;      // The part of `copied` that is on a GPU.
  uint64_t written = 0;       // Pages of private mappings that became copies.
  uint64_t mapped_twice = 0;  // At the last scan.
  bool grew_since_scan = false;
  uint32_t whole_drops = 0;  // Mappings of it that were unmapped at once.
  recording::FileUseRecord* use = nullptr;
};

class FileTable {
 public:
  explicit FileTable(Context& context) : context_(context) {}

  // The regular file behind one of the host's descriptors, or null.
  File* Find(int descriptor);

  void AddMapping(Block& mapping);
  void RemoveMapping(Block& mapping);

  // Offsets of a mapping that were just read, and so are resident.
  void Touched(Block& mapping, Range offsets);
  // Offsets of a mapping whose pages are about to go.
  void BeforeDrop(Block& mapping, Range offsets);

  void Read(File& file, Range part) { file.used.Add(part); }
  void ReadInSmallPieces(File& file, uint64_t bytes);
  void AddCopy(File& file, const Block& block, uint64_t bytes);
  void RemoveCopy(File& file, const Block& block, uint64_t bytes);
  // The bytes of all files that are live in copies.
  uint64_t copied() const { return copied_; }
  bool HasMappings() const { return mappings_ > 0; }
  // As the kernel counts them, at the last scan.
  uint64_t MappedResidentBytes() const;

  // Asks the kernel about every mapped file, and returns the bytes that it counts more than once.
  uint64_t ScanAll();

  // In a forked child, whose parent keeps the old records.
  void Inherit();

 private:
  void Describe(File& file, int descriptor);
  // False if the governor refuses.
  bool TryToScan(File& file);
  void Scan(File& file, std::optional<Job> job = std::nullopt);
  void ScanPart(Block& mapping, Range offsets);
  void Publish(File& file);
  void ForgetIdleFiles();

  Context& context_;
  absl::flat_hash_map<platform::FileIdentity, std::unique_ptr<File>> files_;
  size_t forget_at_ = 1024;
  uint32_t last_id_ = 0;
  uint64_t copied_ = 0;
  size_t mappings_ = 0;
};

}  // namespace whoholds::tracker
