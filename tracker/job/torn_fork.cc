#include "tracker/job/torn_fork.h"

#include <array>
#include <atomic>
#include <charconv>

#include "platform/kernel_files.h"
#include "recording/framing.h"

namespace whoholds::tracker {

void TornFork::Prepare(Context& context, const std::string& host) {
  if (!bytes_.empty()) return;
  prefix_ = context.options.output + "/" + host + "-";
  recording::RecordingBytes bytes;
  bytes.Append(recording::ProcessRecord{}, host);
  bytes.Append(
      recording::NoteRecord{},
      std::string("a forked process")
          .append(1, '\0')
          .append("it was forked while another thread was inside the library, and ran unwatched"));
  recording::Header header = context.writer.header();
  // Marked as exited, or coverage would also report this process as killed.
  header.ending = recording::Ending::kExit;
  bytes_ = std::move(bytes).Finish(header);
}

void TornFork::Write() {
  static std::atomic<bool> done{false};
  static std::array<char, 24> digits;
  if (done.exchange(true) || bytes_.empty()) return;
  auto& header = *reinterpret_cast<recording::Header*>(bytes_.data());
  header.pid = platform::ProcessId();
  header.parent_pid = platform::ParentProcessId();
  // With no pauses on record, the two clocks agree.
  header.started = MachineTime(platform::Now());
  header.last_event = ProgramTime(header.started.count());
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), header.pid).ptr;
  const std::array<std::string_view, 4> path = {
      prefix_, {digits.data(), end}, "-0", recording::kRecordingSuffix};
  platform::CreateSmallFile(path, bytes_);
}

}  // namespace whoholds::tracker
