#include "recording/writer.h"

#include <atomic>
#include <cerrno>
#include <cstring>

#include "platform/range.h"
#include "recording/options/options.h"

namespace whoholds::recording {
namespace {

constexpr size_t kFirstSize = 32 * kKiB;
constexpr size_t kLargestFile = 2 * kGiB;
constexpr int kMostNames = 10000;

}  // namespace

int Writer::Open(const std::string& folder, const std::string& stem, const Header& header) {
  int error = EEXIST;
  for (int image = 0; error == EEXIST && image < kMostNames; ++image) {
    name_ = stem + "-" + std::to_string(image) + std::string(kRecordingSuffix);
    error = file_.Create(folder + "/" + name_, RoundUp(kFirstSize, PageSize()));
  }
  if (error != 0) return error;
  this->header() = header;
  this->header().page_size = PageSize();
  this->header().committed = committed_ = sizeof header;
  return 0;
}

void* Writer::AppendBytes(RecordType type, const void* fixed, size_t size, std::string_view tail) {
  tail = tail.substr(0, kLargestRecord - size);
  const uint64_t end = committed_ + RoundUp(sizeof(RecordHead) + size + tail.size(), 8);
  if (!stopped_ && end > file_.size()) {
    const uint64_t wanted = RoundUp(end + (end / 4), 128 * kKiB);
    if (const int error = wanted > kLargestFile ? EFBIG : file_.Grow(wanted); error != 0) {
      header().stop_cause = StopCause::kCannotGrow;
      header().stop_error = error;
      stopped_ = true;
    }
  }
  if (stopped_) return std::memcpy(scratch_.emplace_back(size).data(), fixed, size);

  const RecordHead head = RecordHead::Of(type, size, tail.size());
  char* const record = file_.data() + committed_ + sizeof head;
  std::memcpy(record - sizeof head, &head, sizeof head);
  std::memcpy(record, fixed, size);
  tail.copy(record + size, tail.size());
  committed_ = end;
  std::atomic_ref(header().committed).store(end, std::memory_order_release);
  return record;
}

}  // namespace whoholds::recording
