#include "hooks/cuda/wrappers.h"

#include <cstdarg>
#include <utility>

#include "hooks/cuda/cupti.h"
#include "hooks/cuda/driver.h"
#include "hooks/cuda/handlers.h"
#include "hooks/plain_calls.h"

namespace whoholds::hooks::cuda {
namespace {

using recording::CudaMode;

// The first is for the export. Look-ups may each find another function for one entry point: the
// driver's export, its resolver's answer, or a stand-in's.
constexpr size_t kRoutes = 4;
constinit std::array<std::atomic<void*>, kEntryCount * kRoutes> real_functions{};

bool AreWrappersOn() { return Mode() != CudaMode::kCupti && Mode() != CudaMode::kOff; }

// Every parameter is an integer or a pointer, so one form of call serves them all.
template <size_t... kIndex>
int Invoke(void* function, const Call& call, std::index_sequence<kIndex...> /*words*/) {
  return reinterpret_cast<int (*)(decltype(uint64_t{kIndex})...)>(function)(call.words[kIndex]...);
}

[[gnu::noinline]] int Forward(size_t slot, uint64_t first, va_list rest) {
  const EntryPoint& entry = kEntryPoints[slot / kRoutes];
  Call call{.entry = &entry, .words = {first}};
  const size_t count = call.Has('h') ? kMostWords : entry.parameters.size();
  for (size_t i = 1; i < count; ++i) call.words[i] = va_arg(rest, uint64_t);
  void* real = real_functions[slot].load(std::memory_order_relaxed);
  if (real == nullptr) real_functions[slot] = real = platform::FindNextExport(entry.name);
  if (real == nullptr) return abi::kStubLibrary;
  if (slot / kRoutes == kIndexOf_cuInit) ExpectInjection();
  const auto invoke = [&] { return Invoke(real, call, std::make_index_sequence<kMostWords>()); };
  ForgetAbandonedCall();
  if (current_call != nullptr || !AreWrappersOn()) return invoke();

  if (!wrappers_were_used.load(std::memory_order_relaxed)) wrappers_were_used = true;
  current_call = &call;
  Handle(call);
  call.result = invoke();
  call.returned = true;
  Handle(call);
  current_call = nullptr;
  return call.result;
}

template <size_t kSlot>
int Wrapper(uint64_t first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = Forward(kSlot, first, rest);
  va_end(rest);
  return result;
}

template <size_t... kIndex>
constexpr auto MakeWrappers(std::index_sequence<kIndex...> /*slots*/) {
  return std::array<int (*)(uint64_t, ...), sizeof...(kIndex)>{
      &Wrapper<kIndex + (kIndex / (kRoutes - 1)) + 1>...};
}
constexpr auto kWrappers = MakeWrappers(std::make_index_sequence<kEntryCount*(kRoutes - 1)>());

void* WrapperFor(const EntryPoint& entry, void* address) {
  if (IsOwnCode(address)) return address;
  const auto index = static_cast<size_t>(&entry - kEntryPoints.data());
  for (size_t route = 1; route < kRoutes; ++route) {
    void* taken = nullptr;
    if (real_functions[(index * kRoutes) + route].compare_exchange_strong(taken, address) ||
        taken == address) {
      return reinterpret_cast<void*>(kWrappers[(index * (kRoutes - 1)) + route - 1]);
    }
  }
  NoteGap("cuda calls", " is defined in too many libraries for all to be wrapped", entry.name);
  return address;
}

const EntryPoint* EntryNamed(std::string_view symbol) {
  const auto entry = std::ranges::find(kEntryPoints, symbol, &EntryPoint::name);
  return entry != kEntryPoints.end() ? &*entry : nullptr;
}

bool HasBaseName(const EntryPoint& entry, std::string_view base) {
  const std::string_view name = entry.name;
  return name.substr(0, name.find('_')) == base;
}

// The same base name means different functions, with different parameters, in different versions.
const EntryPoint* EntryFor(std::string_view base, int version, bool per_thread) {
  const EntryPoint* best = nullptr;
  for (const EntryPoint& entry : kEntryPoints) {
    if (!HasBaseName(entry, base) || entry.since > version || (entry.per_thread && !per_thread))
      continue;
    if (best == nullptr || entry.since >= best->since) best = &entry;
  }
  return best;
}

bool MayMoveMemory(std::string_view base) {
  constexpr std::array kPrefixes = {"cuMemAlloc", "cuMemFree", "cuMemCreate", "cuMemcpy",
                                    "cuGraphInstantiate"};
  return std::ranges::any_of(kPrefixes, [&](const char* each) { return base.starts_with(each); }) &&
         std::ranges::none_of(kEntryPoints,
                              [&](const auto& each) { return HasBaseName(each, base); });
}

}  // namespace

bool IsEntryPoint(const char* symbol) { return EntryNamed(symbol) != nullptr; }

void* Wrap(const char* symbol, void* address) {
  const EntryPoint* entry = EntryNamed(symbol);
  if (entry != nullptr) ExpectInjection();
  return entry != nullptr && AreWrappersOn() ? WrapperFor(*entry, address) : address;
}

void handlers::Resolve(Call& call) {
  if (!call.Succeeded() || call['a'] == 0 || call['r'] == 0) return;
  const char* base = &call.At<const char>('a');
  void*& address = call.At<void*>('r');
  const auto version = static_cast<int>(call['l']);
  const EntryPoint* entry = EntryFor(base, version, (call['p'] & abi::kPerThreadLookup) != 0);
  if (address == nullptr) return;
  // A newer CUDA may have changed the function. It has not if the old symbol still names it.
  if (entry != nullptr &&
      (version <= kNewestVersion || address == platform::FindNextExport(entry->name))) {
    address = WrapperFor(*entry, address);
  } else if (entry != nullptr || MayMoveMemory(base)) {
    NoteGap("cuda calls", " was looked up in a form that this whoholds does not know", base);
  }
}

int ForwardExport(size_t entry, uint64_t first, va_list rest) {
  return Forward(entry * kRoutes, first, rest);
}

}  // namespace whoholds::hooks::cuda
