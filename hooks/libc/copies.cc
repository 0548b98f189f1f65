// memcpy and its kin.

#include "hooks/hook.h"
#include "hooks/libc/real.h"

namespace whoholds::hooks {
namespace {

template <typename Function, typename... Rest>
[[gnu::noinline]] void* CopyLarge(void* to, const void* from, size_t size, Function& function,
                                  Rest... rest) {
  void* result = function(to, from, size, rest...);
  const auto destination = reinterpret_cast<uint64_t>(to);
  tracker::ObserveRoutine(
      [&](tracker::Routine& r) { return r.CopyInto(destination); },
      [&](tracker::Tracker& t) { t.OnCopy(destination, reinterpret_cast<uint64_t>(from), size); });
  return result;
}

template <typename Function, typename... Rest>
[[gnu::always_inline]] inline void* Copy(Function& function, void* to, const void* from,
                                         size_t size, Rest... rest) {
  if (tracker::IsLarge(size)) [[unlikely]]
    return CopyLarge(to, from, size, function, rest...);
  return function(to, from, size, rest...);
}

}  // namespace

#define WHOHOLDS_COPY_HOOKS(name)                                                       \
  WHOHOLDS_HOOK(#name, void*, Hook_##name, (void* to, const void* from, size_t size)) { \
    return Copy(real::name, to, from, size);                                            \
  }                                                                                     \
  WHOHOLDS_HOOK("__" #name "_chk", void*, Checked_##name,                               \
                (void* to, const void* from, size_t size, size_t room)) {               \
    return Copy(real::__##name##_chk, to, from, size, room);                            \
  }

WHOHOLDS_COPY_HOOKS(memcpy)
WHOHOLDS_COPY_HOOKS(memmove)
WHOHOLDS_COPY_HOOKS(mempcpy)

}  // namespace whoholds::hooks
