#include "tracker/copies/history.h"

#include <algorithm>
#include <utility>

#include "recording/format/series.h"

namespace whoholds::tracker {
namespace {

void Thin(recording::CopyHistoryRecord& record) {
  for (size_t i = 0; i < record.bytes.size(); ++i) {
    record.bytes[i] = 2 * i < record.bytes.size() ? record.bytes[2 * i] : 0;
  }
  record.interval *= 2;
}

// There must be room for one more.
void Push(recording::CollectionsRecord& record, recording::CollectionBatch batch) {
  auto& [count, interval, batches] = record;
  if (count > 0 && batches[count - 1].time.count() / interval == batch.time.count() / interval) {
    batches[count - 1].collections += batch.collections;
    batches[count - 1].bytes += batch.bytes;
  } else {
    batches[count++] = batch;
  }
}

void Thin(recording::CollectionsRecord& record) {
  record.interval *= 2;
  const uint64_t count = std::exchange(record.count, 0);
  for (uint64_t i = 0; i < count; ++i) Push(record, record.batches[i]);
}

}  // namespace

void CopyHistory::Add(Context& context, const recording::CopySiteRecord& site, ProgramTime begin,
                      ProgramTime end, uint64_t bytes) {
  if (record_ == nullptr) {
    record_ = context.writer.Append(
        recording::CopyHistoryRecord{.copy_stack = site.copy_stack,
                                     .destination_stack = site.destination_stack,
                                     .source_stack = site.source_stack,
                                     .file = site.file,
                                     .relation = site.relation,
                                     .origin = std::min(context.opened, begin),
                                     .interval = kMillisecond});
  }
  const Nanoseconds from = begin.Since(record_->origin);
  const Nanoseconds to = end.Since(record_->origin);
  while (to / record_->interval >= record_->bytes.size()) Thin(*record_);
  const Nanoseconds interval = record_->interval;
  for (uint64_t i = (from + interval - 1) / interval; i * interval < to; ++i) {
    record_->bytes[i] += bytes;
  }
}

void CollectionHistory::Add(Context& context, ProgramTime began, uint64_t bytes) {
  if (record_ == nullptr) {
    record_ = context.writer.Append(recording::CollectionsRecord{.interval = kMillisecond});
  }
  while (record_->count == record_->batches.size()) Thin(*record_);
  const bool is_new = std::exchange(last_began_, began) != began;
  Push(*record_, {.time = began, .collections = is_new ? 1U : 0U, .bytes = bytes});
}

void HighsHistory::Add(Context& context, const recording::HighSample& sample) {
  if (record_ == nullptr)
    record_ = context.writer.Append(recording::HighsRecord{.interval = kMillisecond});
  recording::AddSample(sample, record_->samples, record_->count, record_->interval);
}

void LagHistory::Update(Context& context) {
  const Nanoseconds lag = context.clock.paused();
  if (std::max(lag, noted_) - std::min(lag, noted_) < least_step_) return;
  if (record_ == nullptr) record_ = context.writer.Append(recording::LagRecord{});
  auto& [count, steps] = *record_;
  if (count == steps.size()) {
    count /= 2;
    least_step_ *= 2;
    for (size_t i = 0; i < count; ++i) steps[i] = steps[2 * i];
  }
  steps[count] = {context.writer.header().last_event, noted_ = lag};
  ++count;
}

}  // namespace whoholds::tracker
