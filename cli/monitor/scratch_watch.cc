#include "cli/monitor/scratch_watch.h"

#include "absl/strings/str_cat.h"
#include "cli/files.h"
#include "recording/format/format.h"
#include "recording/options/options.h"

namespace whoholds::cli {

ScratchWatch::Use ScratchWatch::Since(Pid pid, recording::MachineTime began) const {
  recording::Header header;
  // Each exec begins another recording, and only the last is being written.
  for (int image = 0;; ++image) {
    const absl::StatusOr<std::string> bytes =
        ReadFile(folder_ / absl::StrCat(host_, "-", pid, "-", image,
                                        std::string(recording::kRecordingSuffix)),
                 sizeof header);
    if (!bytes.ok()) break;
    header = {};
    bytes->copy(reinterpret_cast<char*>(&header), sizeof header);
  }
  if (header.size < sizeof header) return {};
  // A library that has stopped in the middle of its work will never say that it is done.
  return {header.stop_cause == recording::StopCause::kNone && header.scratch_until >= began,
          header.scratch_high_water};
}

}  // namespace whoholds::cli
