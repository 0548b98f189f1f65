#include "analysis/tables/segments.h"

#include <algorithm>
#include <map>

#include "analysis/tables/holders.h"
#include "analysis/words.h"
#include "recording/format/job_format.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kMostSegmentRows = 20;
constexpr size_t kMostLabels = 64;

struct Mapper {
  const Recording* image;
  const Process* process;
  recording::SegmentSiteRecord record;

  StackRef stack() const { return {image, record.stack}; }
};

void AddPinnedCopies(Run& run, const Mapper& receiver, Segments& row) {
  for (const recording::CopySiteRecord& site : receiver.image->copy_sites) {
    if (site.source_stack != receiver.record.stack ||
        site.destination_memory != recording::Memory::kPinned) {
      continue;
    }
    row.pinned_bytes += site.total_bytes;
    run.AddSite(row.sites, {receiver.image, site.copy_stack}, SiteRole::kCopy);
  }
}

}  // namespace

std::vector<Segments> ListSegments(Run& run, const std::vector<Process>& processes) {
  std::vector<Mapper> mappers;
  for (size_t i = 0; i < run.images().size(); ++i) {
    for (const auto& [record, tail] : run.images()[i]->All<recording::SegmentSiteRecord>())
      mappers.push_back({run.images()[i], &processes[i], record});
  }
  // The first to map a segment made it.
  std::map<std::pair<std::string, uint64_t>, std::pair<MachineTime, const Mapper*>> makers;
  for (const Mapper& mapper : mappers) {
    for (const auto& [identity, time] : mapper.record.segments) {
      if (!time.IsSet()) continue;
      auto& first = makers.try_emplace({mapper.image->host, identity}, time, &mapper).first->second;
      if (time < first.first) first = {time, &mapper};
    }
  }
  std::map<std::pair<LineKey, LineKey>, Segments> rows;
  for (const Mapper& receiver : mappers) {
    Segments* row = nullptr;
    for (const auto& [identity, time] : receiver.record.segments) {
      const Mapper* maker =
          time.IsSet() ? makers[{receiver.image->host, identity}].second : &receiver;
      if (maker->image == receiver.image) continue;
      if (row == nullptr) {
        row = &rows[{run.LineOf(maker->stack()).Key(), run.LineOf(receiver.stack()).Key()}];
        run.AddSite(row->sites, maker->stack(), SiteRole::kAllocated);
        run.AddSite(row->sites, receiver.stack(), SiteRole::kReceived);
      }
      AddOnce(row->made_by, maker->process->label, kMostLabels);
    }
    if (row == nullptr) continue;
    AddOnce(row->received_by, receiver.process->label, kMostLabels);
    row->count += receiver.record.count;
    row->bytes += receiver.record.bytes;
    row->most_at_once = std::max(row->most_at_once, receiver.record.most_at_once);
    if (row->holders.empty())
      row->holders = HoldersOfStack(run, *receiver.image, receiver.record.stack);
    AddPinnedCopies(run, receiver, *row);
  }
  std::vector<Segments> list;
  list.reserve(rows.size());
  for (auto& [key, row] : rows) {
    std::ranges::sort(row.made_by);
    list.push_back(std::move(row));
  }
  std::ranges::stable_sort(list, std::greater(), &Segments::bytes);
  list.resize(std::min(list.size(), kMostSegmentRows));
  return list;
}

}  // namespace whoholds::analysis
