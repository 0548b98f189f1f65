// Counts the shared-memory segments that each stack maps, and names a few, so that analysis can
// tell who made those that another process received.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "platform/files.h"
#include "recording/format/job_format.h"
#include "tracker/blocks/block.h"
#include "tracker/context.h"

namespace whoholds::tracker {

class SegmentLog {
 public:
  explicit SegmentLog(Context& context) : context_(context) {}

  void OnMapped(const Block& mapping, int descriptor) {
    const auto file = platform::IdentifyFile(descriptor);
    if (!file) return;
    Site& site = sites_[mapping.stack];
    if (site.record == nullptr)
      site.record = context_.writer.Append(recording::SegmentSiteRecord{.stack = mapping.stack});
    recording::SegmentSiteRecord& record = *site.record;
    const size_t half = record.segments.size() / 2;
    record.segments[record.count < half ? record.count : half + (record.count % half)] = {
        file->inode ^ (file->device << 40), context_.clock.RecentOnMachine()};
    ++record.count;
    record.bytes += mapping.size;
    site.live += sizes_[mapping.id] = mapping.size;
    record.most_at_once = std::max(record.most_at_once, site.live);
  }

  void OnRemoved(const Block& block) {
    if (sizes_.empty()) return;
    if (auto size = sizes_.extract(block.id)) sites_[block.stack].live -= size.mapped();
  }

 private:
  struct Site {
    recording::SegmentSiteRecord* record = nullptr;
    uint64_t live = 0;
  };

  Context& context_;
  absl::flat_hash_map<StackId, Site> sites_;
  absl::flat_hash_map<BlockId, uint64_t> sizes_;
};

}  // namespace whoholds::tracker
