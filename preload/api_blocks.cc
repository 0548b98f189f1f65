// The C API: naming and declaring blocks, and asking about them.

#include "hooks/python/objects.h"
#include "platform/memory.h"
#include "preload/api.h"
#include "preload/place.h"
#include "recording/question.h"

namespace whoholds::preload {
namespace {

using tracker::Tracker;

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

bool IsRange(const void* address, size_t size) {
  constexpr uint64_t kEndOfAddresses = uint64_t{1} << 57;
  return address != nullptr && AddressOf(address) < kEndOfAddresses &&
         size <= kEndOfAddresses - AddressOf(address);
}

bool IsMapped(uint64_t address) {
  return platform::Residency(Range::Of(address, 1), platform::Residency::Probe::kAnonymous).known();
}

whoholds_status WithBlock(const void* address,
                          absl::FunctionRef<void(Tracker&, const tracker::Block&)> work) {
  return WithTracker([&](Tracker& t) {
    const tracker::Block* block = OwnBlockAt(t, AddressOf(address)).block;
    if (block == nullptr) return WHOHOLDS_UNKNOWN_POINTER;
    work(t, *block);
    return WHOHOLDS_OK;
  });
}

}  // namespace

extern "C" {

WHOHOLDS_API whoholds_status whoholds_label(const void* address, const char* label) {
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  return WithBlock(address, [&](Tracker& t, const tracker::Block& block) {
    t.annotations().SetLabel(block, CleanName(label));
  });
}

WHOHOLDS_API whoholds_status whoholds_declare_owner(const void* address, const char* owner) {
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  return WithBlock(address, [&](Tracker& t, const tracker::Block& block) {
    t.annotations().SetOwner(block, CleanName(owner));
  });
}

WHOHOLDS_API whoholds_status whoholds_declare_block(const void* address, size_t size,
                                                    const char* tag) {
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  if (!IsRange(address, size)) return WHOHOLDS_INVALID_ARGUMENT;
  if (!tracker::IsLarge(size)) return WHOHOLDS_OK;
  return WithTracker([&](Tracker& t) {
    const Range range = Range::At(address, size);
    if (t.blocks().Locate(range.begin).block == nullptr && !IsMapped(range.begin))
      return WHOHOLDS_UNKNOWN_POINTER;
    if (t.blocks().Locate(range.end - 1).block == nullptr && !IsMapped(range.end - 1))
      return WHOHOLDS_UNKNOWN_POINTER;
    // A tag is the innermost scope of its block.
    std::string name = CleanName(tag);
    const uint64_t scope = name.empty() ? 0 : t.annotations().Begin({.name = std::move(name)});
    const bool declared = t.OnDeclare(range);
    t.annotations().End(scope);
    return declared ? WHOHOLDS_OK : WHOHOLDS_INVALID_ARGUMENT;
  });
}

WHOHOLDS_API whoholds_status whoholds_declare_free(const void* address, size_t size) {
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  if (!IsRange(address, size)) return WHOHOLDS_INVALID_ARGUMENT;
  if (!tracker::IsLarge(size) && !tracker::followed_pointers.MayContain(address))
    return size == 0 ? WHOHOLDS_UNKNOWN_POINTER : WHOHOLDS_OK;
  return WithTracker([&](Tracker& t) {
    const bool is_small = size != 0 && !tracker::IsLarge(size);
    return t.OnDeclaredFree(Range::At(address, std::max<size_t>(size, 1))) || is_small
               ? WHOHOLDS_OK
               : WHOHOLDS_UNKNOWN_POINTER;
  });
}

WHOHOLDS_API whoholds_status whoholds_declare_copy(const void* destination, const void* source,
                                                   size_t size) {
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  if (!IsRange(destination, size) || !IsRange(source, size)) return WHOHOLDS_INVALID_ARGUMENT;
  if (!tracker::IsLarge(size)) return WHOHOLDS_OK;
  return WithTracker([&](Tracker& t) {
    const auto fits = [&](const void* address) {
      const auto [block, offset] = t.blocks().Locate(AddressOf(address));
      return block != nullptr && size <= block->size - offset;
    };
    if (!fits(destination) || !fits(source)) return WHOHOLDS_UNKNOWN_POINTER;
    t.OnCopy(AddressOf(destination), AddressOf(source), size);
    return WHOHOLDS_OK;
  });
}

WHOHOLDS_API whoholds_status whoholds_where(const void* address, size_t size,
                                            whoholds_place* place) {
  if (place == nullptr || place->size < sizeof(whoholds_place)) return WHOHOLDS_INVALID_ARGUMENT;
  return WithLock([&](Tracker* t) {
    return DescribePlace(t, AddressOf(address), size, *place) ? WHOHOLDS_OK
                                                              : WHOHOLDS_UNKNOWN_POINTER;
  });
}

WHOHOLDS_API whoholds_status whoholds_who(const void* address, whoholds_answer** answer) {
  Subject subject;
  std::array<FixedText<kLongestName + 16>, 4> values;
  whoholds_status status = WithBlock(address, [&](Tracker& t, const tracker::Block& block) {
    const tracker::Annotations::Names names = t.annotations().NamesOf(block);
    values[0].Set({"block=", std::to_string(static_cast<uint64_t>(block.id))});
    values[1].Set({"time=", std::to_string(t.Now().count())});
    values[2].Set({"label=", names.label});
    values[3].Set({"owner=", names.owner});
    DescribeSubject(t, subject);
  });
  if (status != WHOHOLDS_OK) return Reply(status, answer);
  if (TakeWholeSnapshot() == WHOHOLDS_FAILED)
    return Reply(WHOHOLDS_FAILED, answer, {"holders cannot be read during a garbage collection"});
  const std::array<const char*, 5> words = {values[0].c_str(), values[1].c_str(), values[2].c_str(),
                                            values[3].c_str()};
  whoholds_answer* made = nullptr;
  status = Ask(subject, recording::kAskWho, words.data(), &made);
  Deliver(made, answer);
  return status;
}

// For the Python package alone. The block is one that it has made for the purpose.
WHOHOLDS_API whoholds_status whoholds_who_of_object(const void* object, const void* block,
                                                    whoholds_answer** answer) {
  tracker::Observe([&](Tracker&) { hooks::python::stand_in = {object, AddressOf(block)}; });
  const whoholds_status status = whoholds_who(block, answer);
  WithLock([](Tracker*) {
    hooks::python::stand_in = {};
    return WHOHOLDS_OK;
  });
  return status;
}

}  // extern "C"
}  // namespace whoholds::preload
