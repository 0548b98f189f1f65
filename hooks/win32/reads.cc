// ReadFile, and with it read and fread, at the call of ntdll that they end in.

#include "hooks/small_reads.h"
#include "hooks/win32/hook.h"

namespace whoholds::hooks::win32 {
namespace {

using nt::Status;

Status Read(Original<Status(HANDLE, HANDLE, void*, void*, nt::IoResult*, void*, ULONG,
                            const int64_t*, ULONG*)>
                real,
            HANDLE file, HANDLE event, void* routine, void* context, nt::IoResult* result,
            void* buffer, ULONG size, const int64_t* offset, ULONG* key) {
  const Status status = real(file, event, routine, context, result, buffer, size, offset, key);
  if (!nt::Succeeded(status) || !tracker::IsWatching() || platform::IsUnobserved()) return status;
  const int descriptor = nt::DescriptorOf(file);
  // Whoever is told of such a read's end may have freed its result by now.
  if (status == nt::kPending || routine != nullptr || context != nullptr) {
    if (!IsLarge(size)) return status;
    Observe([&](Tracker& t) {
      const auto identity = platform::IdentifyFile(descriptor);
      if (!identity || offset == nullptr || *offset < 0) return;
      // It has not ended, but what it will bring is known, and bytes are compared before they
      // count.
      const Range part = Range::Of(*offset, size).Clip({0, identity->size});
      if (!part.empty()) t.OnRead(Range::At(buffer, part.size()), descriptor, part.begin);
    });
    return status;
  }
  const uint64_t count = result->bytes;
  if (!IsLarge(count)) {
    const nt::LastErrorKept kept;
    CountSmallRead(descriptor, count);
    return status;
  }
  Observe([&](Tracker& t) {
    std::optional<uint64_t> start;
    if (offset != nullptr && *offset >= 0) {
      start = *offset;
    } else if (const auto position = platform::PositionOf(descriptor); position >= count) {
      start = *position - count;
    }
    t.OnRead(Range::At(buffer, count), descriptor, start);
  });
  return status;
}

constexpr std::array kReadHooks = {Hook{"NtReadFile", Reach::kAll, kRoutesOf<Read>}};

}  // namespace

std::span<const Hook> ReadHooks() { return kReadHooks; }

}  // namespace whoholds::hooks::win32
