#include "tracker/job/job_log.h"

#include <atomic>
#include <charconv>

#include "platform/kernel_files.h"
#include "tracker/job/fingerprint_log.h"
#include "tracker/job/object_groups.h"
#include "tracker/job/segment_log.h"

namespace whoholds::tracker {
namespace {

template <typename Record>
void Append(const Record& record, std::string_view tail, std::string& out) {
  recording::RecordHead head{.type = Record::kType,
                             .fixed_size = sizeof record,
                             .tail_size = static_cast<uint32_t>(tail.size())};
  head.check = head.ExpectedCheck();
  out.append(recording::BytesOf(&head, 1)).append(recording::BytesOf(&record, 1)).append(tail);
  out.resize(RoundUp(out.size(), 8));
}

}  // namespace

struct JobLog::Parts {
  Parts(Context& context, BlockTable& blocks, FileTable& files)
      : context(context),
        fingerprints(context, blocks, files),
        segments(context),
        groups(context, blocks) {}

  void NoteRank() {
    const std::vector<std::string> variables = platform::ReadVariables();
    const recording::Rank found = recording::FindRank([&](std::string_view name) {
      for (const std::string_view variable : variables) {
        if (variable.starts_with(name) && variable.substr(name.size()).starts_with('='))
          return variable.substr(name.size() + 1);
      }
      return std::string_view();
    });
    if (found.source == 0) return;
    if (rank == nullptr) rank = context.writer.Append(recording::RankRecord{});
    rank->rank = found;
  }

  Context& context;
  FingerprintLog fingerprints;
  SegmentLog segments;
  ObjectGroups groups;
  recording::RankRecord* rank = nullptr;
  Nanoseconds started = 0;
  Nanoseconds next_look = 0;
  Nanoseconds next_rank_look = 0;
  // Made ahead, since a child that needs them cannot allocate.
  std::string torn_prefix;
  std::string torn_recording;
};

JobLog::JobLog(Context& context, BlockTable& blocks, FileTable& files)
    : parts_(std::make_unique<Parts>(context, blocks, files)) {}

JobLog::~JobLog() = default;

void JobLog::OnOpened() {
  Parts& parts = *parts_;
  parts.fingerprints.OnOpened();
  parts.segments.OnOpened();
  parts.groups.OnOpened();
  parts.rank = nullptr;
  parts.started = platform::Now();
  parts.next_look = parts.started + kLasting;
  parts.next_rank_look = 0;
  if (!parts.torn_prefix.empty()) return;

  std::string host = platform::HostName();
  std::ranges::replace(host, '/', '_');
  parts.torn_prefix = parts.context.options.output + "/" + host + "-";
  std::string& bytes = parts.torn_recording;
  recording::Header header = parts.context.writer.header();
  bytes.resize(sizeof header);
  Append(recording::ProcessRecord{}, host, bytes);
  Append(recording::NoteRecord{},
         std::string("a forked process") + '\0' +
             "it was forked while another thread was inside the library, and ran unwatched",
         bytes);
  header.committed = bytes.size();
  header.ending = recording::Ending::kExit;  // Its ending is no second gap.
  bytes.replace(0, sizeof header, recording::BytesOf(&header, 1));
}

void JobLog::OnMapped(const Block& mapping, int descriptor) {
  if (mapping.memory == Memory::kShared) parts_->segments.OnMapped(mapping, descriptor);
}

void JobLog::OnFreeing(const Block& block) { parts_->fingerprints.OnFreeing(block); }

void JobLog::OnRemoved(const Block& block) {
  parts_->fingerprints.OnRemoved(block);
  parts_->segments.OnRemoved(block);
}

void JobLog::Poll() {
  Parts& parts = *parts_;
  // It follows every event, so it does without a reading of its own.
  const Nanoseconds now =
      std::max(parts.context.clock.Recent() + parts.context.clock.paused(), parts.started);
  if (now >= parts.next_rank_look) {
    parts.next_rank_look = now + std::max(kLasting, (now - parts.started) / 4);
    parts.NoteRank();
  }
  if (now < parts.next_look) return parts.fingerprints.LookAtLoads();
  parts.next_look = now + std::clamp((now - parts.started) / 16, kLasting, 5 * kSecond);
  parts.fingerprints.LookAtAll(FingerprintLog::Occasion::kTime);
  parts.groups.LookAtGrowth();
}

void JobLog::Look() {
  parts_->fingerprints.LookAtAll(parts_->context.writer.header().ending ==
                                         recording::Ending::kUnknown
                                     ? FingerprintLog::Occasion::kRest
                                     : FingerprintLog::Occasion::kEnd);
  if (parts_->rank == nullptr && platform::Now() < parts_->started + (10 * kSecond))
    parts_->next_rank_look = 0;
}

ObjectGroups& JobLog::groups() { return parts_->groups; }

void JobLog::LeaveWordOfTornFork() const {
  static std::atomic<bool> done{false};
  static std::array<char, 24> digits;
  if (done.exchange(true) || parts_->torn_recording.empty()) return;
  auto& header = *reinterpret_cast<recording::Header*>(parts_->torn_recording.data());
  header.pid = platform::ProcessId();
  header.parent_pid = platform::ParentProcessId();
  header.started = header.last_event = platform::Now();
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), header.pid).ptr;
  const std::array<std::string_view, 4> path = {
      parts_->torn_prefix, {digits.data(), end}, "-0", recording::kRecordingSuffix};
  platform::CreateSmallFile(path, parts_->torn_recording);
}

}  // namespace whoholds::tracker
