#include "hooks/win32/detour.h"

#include <cstring>

#include "platform/windows/import_slots.h"
#include "platform/windows/own_pages.h"

namespace whoholds::hooks::win32 {
namespace {

using platform::kGranule;

constexpr uint8_t kJump = 0xe9;
constexpr size_t kJumpSize = 5;
constexpr size_t kFarJumpSize = 14;

// Zero unless it is one that compilers begin functions with, and that works at any address.
size_t LengthOf(const uint8_t* code) {
  const size_t prefix = (code[0] & 0xf0) == 0x40 ? 1 : 0;
  const uint8_t operation = code[prefix];
  const uint8_t operands = code[prefix + 1];
  if (operation >= 0x50 && operation <= 0x57) return prefix + 1;  // push
  if (operation == 0x83 && operands == 0xec) return prefix + 3;   // sub rsp, a byte
  if (operation == 0x81 && operands == 0xec) return prefix + 6;   // sub rsp, four bytes
  if (operation != 0x88 && operation != 0x89 && operation != 0x8b) return 0;
  if (operands >= 0xc0) return prefix + 2;  // mov between registers
  if ((operands & 0xc0) != 0x40) return 0;
  return prefix + ((operands & 7) == 4 ? 4 : 3);  // mov at a short offset
}

void WriteFarJump(uint8_t* code, const void* target) {
  constexpr std::array<uint8_t, 6> kThroughNextWord = {0xff, 0x25};
  std::ranges::copy(kThroughNextWord, code);
  std::memcpy(code + kThroughNextWord.size(), static_cast<const void*>(&target), sizeof target);
}

// A page that a short jump from there can reach.
uint8_t* PageNear(uint64_t address) {
  const uint64_t lowest = std::max(SaturatingSub(address, kGiB), kGranule);
  for (uint64_t at = RoundDown(address + kGiB, kGranule); at >= lowest; at -= kGranule) {
    void* page = reinterpret_cast<void*>(at);
    size_t size = PageSize();
    if (nt::Succeeded(nt::NtAllocateVirtualMemory(nt::Self(), &page, 0, &size,
                                                  MEM_RESERVE | MEM_COMMIT, PAGE_EXECUTE_READ))) {
      return static_cast<uint8_t*>(page);
    }
    if (const void* start = nt::RegionAt(at).AllocationBase)
      at = RoundUp(AddressOf(start), kGranule);
  }
  return nullptr;
}

}  // namespace

bool Detour(void* function, const Routes& routes, bool is_fresh) {
  auto* const code = static_cast<uint8_t*>(function);
  const uint8_t* rest = code;  // Where the moved instructions go on.
  size_t moved = 0;
  if (code[0] == kJump) {
    int32_t distance = 0;
    std::memcpy(&distance, code + 1, sizeof distance);
    rest += kJumpSize + int64_t{distance};
  } else {
    for (; moved < kJumpSize; rest = code + moved) {
      if (LengthOf(rest) == 0 || (moved > 0 && !is_fresh)) return false;
      moved += LengthOf(rest);
    }
  }
  const size_t skipped = AddressOf(code) % 8;
  const bool is_atomic = skipped + kJumpSize <= 8;
  uint8_t* const page = is_atomic || is_fresh ? PageNear(AddressOf(code)) : nullptr;
  if (page == nullptr) return false;

  // The page holds a jump to the hook, and then what the hook calls as the original.
  uint8_t* const original = page + 16;
  const void* entry = routes.To(original);
  const auto fill = [&] {
    WriteFarJump(page, entry);
    std::memcpy(original, code, moved);
    WriteFarJump(original + moved, rest);
  };
  if (entry == nullptr || !platform::Overwrite(page, 32 + (2 * kFarJumpSize), fill)) return false;

  std::array<uint8_t, kJumpSize> jump = {kJump};
  const auto distance = static_cast<int32_t>(AddressOf(page) - AddressOf(code + kJumpSize));
  std::memcpy(&jump[1], &distance, sizeof distance);
  return platform::Overwrite(code, kJumpSize, [&] {
    if (!is_atomic) return void(std::ranges::copy(jump, code));
    const std::atomic_ref word(*reinterpret_cast<uint64_t*>(code - skipped));
    uint64_t bytes = word;
    std::ranges::copy(jump, reinterpret_cast<uint8_t*>(&bytes) + skipped);
    word = bytes;
  });
}

}  // namespace whoholds::hooks::win32
