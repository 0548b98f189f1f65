#include "hooks/torch/rtti.h"

#include "hooks/torch/classes.h"
#include "platform/memory.h"
#include "platform/modules.h"

namespace whoholds::hooks::torch {
namespace {

PageCopies* page_copies = nullptr;

}  // namespace

PageCopies::PageCopies() { page_copies = this; }
PageCopies::~PageCopies() { page_copies = nullptr; }

const uint64_t* PageCopies::Get(uint64_t page) {
  copies_.resize(kCount);
  std::unique_ptr<Copy>& copy = copies_[page / kSmallestPage % kCount];
  if (!copy) copy = std::make_unique_for_overwrite<Copy>();
  if (std::exchange(copy->page, page) != page) {
    copy->readable =
        platform::ReadGuessedMemory(Range::Of(page, kSmallestPage), copy->words.data());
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
