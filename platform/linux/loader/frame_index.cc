#include "platform/linux/loader/frame_index.h"

#include <algorithm>
#include <array>
#include <span>

#include "platform/modules.h"

namespace whoholds::platform {
namespace {

// .eh_frame_hdr, as every linker writes it. Its table follows.
struct IndexHeader {
  // The version, and how the next two fields and the table are encoded.
  static constexpr std::array<uint8_t, 4> kUsualForm = {1, 0x1b, 0x03, 0x3b};

  std::array<uint8_t, 4> form;
  int32_t frames;
  uint32_t count;
};

// Both count from the header.
struct IndexRow {
  int32_t function;
  int32_t entry;
};

// An entry gives its function's start, relative to that field, and then its length. A table that is
// kept elsewhere says how wide they are, but only the right width gives the start that we know.
template <typename Word>
std::optional<uint64_t> LengthIfWidthIs(FrameEntry entry) {
  const uint64_t field = entry.address + 8;
  std::array<Word, 2> words{};
  __builtin_memcpy(&words, reinterpret_cast<const void*>(field), sizeof words);
  return field + words[0] == entry.function ? std::optional<uint64_t>(words[1]) : std::nullopt;
}

}  // namespace

std::optional<FrameEntry> FindFrameEntry(uint64_t pc) {
  const auto module = ModuleAt(pc);
  if (!module || module->frame_index == 0) return std::nullopt;
  const uint64_t base = module->frame_index;
  const auto* header = reinterpret_cast<const IndexHeader*>(base);
  if (header->form != IndexHeader::kUsualForm) return std::nullopt;
  const std::span rows(reinterpret_cast<const IndexRow*>(header + 1), header->count);
  const auto after =
      std::ranges::upper_bound(rows, static_cast<int64_t>(pc - base), {}, &IndexRow::function);
  if (after == rows.begin()) return std::nullopt;
  const FrameEntry entry{base + after[-1].entry, base + after[-1].function};
  // The upper half of a wide start reads as a narrow length of 0 or -1.
  std::optional<uint64_t> length = LengthIfWidthIs<int32_t>(entry);
  if (!length || *length + 1 <= 1) length = LengthIfWidthIs<int64_t>(entry);
  return length && pc - entry.function < *length ? std::optional(entry) : std::nullopt;
}

// The three bases are those of text, of data and of the function.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name.
extern "C" const void* __wrap__Unwind_Find_FDE(uint64_t pc, std::array<uint64_t, 3>* bases) {
  const auto entry = FindFrameEntry(pc);
  if (!entry) return nullptr;
  *bases = {0, 0, entry->function};
  return reinterpret_cast<const void*>(entry->address);
}

}  // namespace whoholds::platform
