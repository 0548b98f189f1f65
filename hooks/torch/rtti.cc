#include "hooks/torch/rtti.h"

#include "hooks/torch/classes.h"
#include "platform/memory.h"
#include "platform/modules.h"
#include "platform/regions.h"

namespace whoholds::hooks::torch {
namespace {

PageCopies* page_copies = nullptr;

}  // namespace

PageCopies::PageCopies() { page_copies = this; }
PageCopies::~PageCopies() { page_copies = nullptr; }

const uint64_t* PageCopies::Get(uint64_t page) {
  if (copies_.empty()) {
    copies_.resize(kCount);
    for (const platform::Region& region : platform::ListRegions()) {
      if (region.IsOfDevice()) devices_.push_back(region.range);
    }
  }
  std::unique_ptr<Copy>& copy = copies_[page / kSmallestPage % kCount];
  if (!copy) copy = std::make_unique_for_overwrite<Copy>();
  if (std::exchange(copy->page, page) != page) {
    const Range range = Range::Of(page, kSmallestPage);
    copy->readable =
        std::ranges::none_of(devices_, [&](Range device) { return device.Contains(range); }) &&
        platform::ReadMemory(range, copy->words.data());
  }
  return copy->readable ? copy->words.data() : nullptr;
}

void ReadWords(uint64_t address, std::span<uint64_t> out) {
  std::ranges::fill(out, 0);
  while (!out.empty() && LooksLikePointer(address)) {
    const uint64_t* page = page_copies->Get(RoundDown(address, kSmallestPage));
    if (page == nullptr) return;
    const size_t count = std::min(out.size(), (kSmallestPage - (address % kSmallestPage)) / 8);
    std::copy_n(page + (address % kSmallestPage / 8), count, out.begin());
    out = out.subspan(count);
    address += count * 8;
  }
}

const Class& Classes::Of(uint64_t object) {
  const uint64_t vtable = Words<1>(object)[0];
  if (!LooksLikePointer(vtable) || !platform::ModuleAt(vtable)) return none_;
  const auto [entry, is_new] = by_vtable_.try_emplace(vtable);
  if (is_new) entry->second = ClassOfTable(vtable);
  return entry->second;
}

}  // namespace whoholds::hooks::torch
