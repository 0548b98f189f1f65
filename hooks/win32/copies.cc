// memcpy and its kin, from whichever library.

#include "hooks/win32/hook.h"

namespace whoholds::hooks::win32 {
namespace {

using CopyFunction = void*(void*, const void*, size_t);

void Copied(void* to, const void* from, size_t size) {
  Observe([&](Tracker& t) { t.OnCopy(AddressOf(to), AddressOf(from), size); });
}

[[gnu::noinline]] void* CopyLarge(void* to, const void* from, size_t size, CopyFunction* real) {
  void* result = real(to, from, size);
  Copied(to, from, size);
  return result;
}

// Each name has routes of its own.
template <int kName>
void* Copy(Original<CopyFunction> real, void* to, const void* from, size_t size) {
  return IsLarge(size) ? CopyLarge(to, from, size, real.function) : real(to, from, size);
}

int CopyChecked(Original<int(void*, size_t, const void*, size_t)> real, void* to, size_t room,
                const void* from, size_t size) {
  if (!IsLarge(size)) return real(to, room, from, size);
  const int error = real(to, room, from, size);
  if (error == 0) Copied(to, from, size);
  return error;
}

constexpr std::array kCopyHooks = {
    Hook{"memcpy", Reach::kProgram, kRoutesOf<Copy<0>>},
    Hook{"memmove", Reach::kProgram, kRoutesOf<Copy<1>>},
    Hook{"RtlCopyMemory", Reach::kProgram, kRoutesOf<Copy<2>>},
    Hook{"RtlMoveMemory", Reach::kProgram, kRoutesOf<Copy<2>>},
    Hook{"memcpy_s", Reach::kProgram, kRoutesOf<CopyChecked>},
    Hook{"memmove_s", Reach::kProgram, kRoutesOf<CopyChecked>},
};

}  // namespace

std::span<const Hook> CopyHooks() { return kCopyHooks; }

}  // namespace whoholds::hooks::win32
