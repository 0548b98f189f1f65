#include "hooks/win32/commit_ledger.h"

#include "platform/windows/commit.h"
#include "recording/format/series.h"

namespace whoholds::hooks::win32 {
namespace {

using recording::Charges;

constexpr tracker::Nanoseconds kSampleInterval = 20 * tracker::kMillisecond;

int64_t Signed(uint64_t bytes) { return static_cast<int64_t>(bytes); }

}  // namespace

CommitLedger& CommitLedger::Of(tracker::Tracker& tracker) {
  static constinit CommitLedger* ledger = nullptr;
  recording::Writer& writer = tracker.writer();
  // No two recordings lie at the same address.
  if (ledger == nullptr || ledger->header_ != &writer.header()) {
    delete ledger;
    ledger = new CommitLedger(writer);
  }
  return *ledger;
}

CommitLedger::CommitLedger(recording::Writer& writer)
    : writer_(writer),
      record_(writer.Append(
          recording::CommitRecord{.system_is_known = 1, .interval = kSampleInterval})) {
  Sample();
}

CommitLedger::~CommitLedger() {
  for (const auto& [address, block] : heap_blocks_) charged_pointers.Remove(address);
}

void CommitLedger::OnHeapBlock(const void* heap, Range addresses, StackId stack) {
  OnHeapFree(addresses.begin);
  heap_blocks_[addresses.begin] = {heap, addresses.size(), stack};
  charged_pointers.Add(addresses.begin);
  Charge(stack, &Charges::heap, Signed(addresses.size()));
}

CommitLedger::HeapBlock CommitLedger::OnHeapFree(uint64_t address) {
  const auto block = heap_blocks_.extract(address);
  if (!block) return {};
  charged_pointers.Remove(address);
  Charge(block.mapped().stack, &Charges::heap, -Signed(block.mapped().size));
  return block.mapped();
}

std::vector<uint64_t> CommitLedger::BlocksOf(const void* heap) const {
  std::vector<uint64_t> addresses;
  for (const auto& [address, block] : heap_blocks_) {
    if (block.heap == heap) addresses.push_back(address);
  }
  return addresses;
}

void CommitLedger::OnReserve(const Reservation& reservation) {
  OnRelease(reservation.range);
  reservations_.Assign(reservation.range, reservation);
  recording::CommitSiteRecord& site = SiteOf(reservation.stack);
  site.most_reserved = std::max(site.most_reserved, site.live_reserved += reservation.range.size());
  record_->most_reserved = std::max(record_->most_reserved, reserved_ += reservation.range.size());
}

std::optional<Reservation> CommitLedger::ReservationAt(uint64_t address) const {
  const auto* item = reservations_.Find(address);
  return item != nullptr ? std::optional(item->value) : std::nullopt;
}

std::vector<Range> CommitLedger::Uncommitted(Range addresses) const {
  std::vector<Range> gaps;
  for (const auto& [range, committer] : committed_.In(addresses)) {
    if (range.begin > addresses.begin) gaps.push_back({addresses.begin, range.begin});
    addresses.begin = range.end;
  }
  if (!addresses.empty()) gaps.push_back(addresses);
  return gaps;
}

void CommitLedger::OnCommit(Range addresses, StackId stack) {
  committed_.Assign(addresses, {stack});
  Charge(stack, &Charges::pages, Signed(addresses.size()));
}

void CommitLedger::OnDecommit(Range addresses) {
  for (const auto& [range, committer] : committed_.In(addresses))
    Charge(committer.stack, &Charges::pages, -Signed(range.size()));
  committed_.Erase(addresses);
}

void CommitLedger::OnRelease(Range addresses) {
  OnDecommit(addresses);
  for (const auto& [range, reservation] : reservations_.In(addresses)) {
    SiteOf(reservation.stack).live_reserved -= range.size();
    reserved_ -= range.size();
  }
  reservations_.Erase(addresses);
}

void CommitLedger::OnCopyOnWriteView(Range addresses, StackId stack, recording::FileId file) {
  OnUnmap(addresses.begin);
  View view{addresses.size(), stack};
  if (file != recording::FileId{}) {
    recording::CommitFileRecord*& record = files_[file];
    if (record == nullptr) record = writer_.Append(recording::CommitFileRecord{.file = file});
    record->most_copy_on_write =
        std::max(record->most_copy_on_write, record->copy_on_write += view.size);
    view.file = record;
  }
  views_[addresses.begin] = view;
  Charge(stack, &Charges::copy_on_write, Signed(view.size));
}

void CommitLedger::OnUnmap(uint64_t address) {
  const auto entry = views_.extract(address);
  if (!entry) return;
  const View& view = entry.mapped();
  if (view.file != nullptr) view.file->copy_on_write -= view.size;
  Charge(view.stack, &Charges::copy_on_write, -Signed(view.size));
}

void CommitLedger::Sample() {
  recording::CommitRecord& record = *record_;
  const auto system = record.system_is_known != 0 ? platform::ReadCommit() : std::nullopt;
  // The hooks see only a part of what is charged.
  if (system && system->peak >= record.at_peak.Total() / 2) {
    record.system_peak = system->peak;
    record.system_last = system->now;
  } else {
    record.system_is_known = record.system_peak = record.system_last = 0;
  }
  const tracker::MachineTime now(platform::Now());
  const uint64_t bytes = record.system_is_known != 0 ? record.system_last : record.last.Total();
  recording::AddSample({now, {bytes}}, record.samples, record.count, record.interval);
  next_sample_ = now + std::min(record.interval, tracker::kSecond);
  sampled_peak_ = record.at_peak.Total();
}

recording::CommitSiteRecord& CommitLedger::SiteOf(StackId stack) {
  recording::CommitSiteRecord*& site = sites_[stack];
  if (site == nullptr) site = writer_.Append(recording::CommitSiteRecord{.stack = stack});
  return *site;
}

void CommitLedger::Charge(StackId stack, Kind kind, int64_t bytes) {
  recording::CommitRecord& record = *record_;
  recording::CommitSiteRecord& site = SiteOf(stack);
  // Until its first change after a peak, a site stands as it stood then.
  if (std::exchange(site.peak_serial, record.peak_serial) != record.peak_serial)
    site.at_peak = site.live;
  site.most.*kind = std::max(site.most.*kind, site.live.*kind += bytes);
  record.last.*kind += bytes;
  const tracker::MachineTime now(platform::Now());
  if (record.last.Total() > record.at_peak.Total()) {
    record.at_peak = record.last;
    record.peak_time = now;
    ++record.peak_serial;
  }
  if (now >= next_sample_ || record.at_peak.Total() >= sampled_peak_ + kMiB) Sample();
}

}  // namespace whoholds::hooks::win32
