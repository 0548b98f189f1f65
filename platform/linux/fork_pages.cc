#include "platform/fork_pages.h"

#include <string>

#include "platform/linux/syscall.h"
#include "platform/range.h"

namespace whoholds::platform {

uint32_t CountCopiedPages(int64_t child, int64_t parent, std::span<const uint64_t> addresses) {
  constexpr uint64_t kPresent = uint64_t{1} << 63;
  constexpr uint64_t kExclusive = uint64_t{1} << 56;
  const auto path = [](int64_t pid) { return "/proc/" + std::to_string(pid) + "/pagemap"; };
  const Descriptor own(path(child).c_str(), O_RDONLY);
  const Descriptor other(path(parent).c_str(), O_RDONLY);
  if (own.error() != 0 || other.error() != 0) return 0;
  const auto has = [](const Descriptor& map, uint64_t address, uint64_t bits) {
    uint64_t entry = 0;
    Syscall(SYS_pread64, map.get(), &entry, sizeof entry, address / PageSize() * sizeof entry);
    return (entry & bits) == bits;
  };
  uint32_t count = 0;
  for (const uint64_t address : addresses)
    count += has(own, address, kPresent | kExclusive) && has(other, address, kPresent) ? 1 : 0;
  return count;
}

}  // namespace whoholds::platform
