// Makes Wine's loader behave as Microsoft documents its own: when whoholds.dll hears of a new
// library, that library's imports are not bound yet. The loader tells its listeners in turn, so one
// before ours unbinds the slots, and one after it binds them again.

#include <whoholds/whoholds.h>
#include <cstdlib>

#include "scenarios.h"

namespace {

struct Notification {
  ULONG flags;
  const void* path;
  const void* name;
  char* base;
};

std::map<uint64_t*, uint64_t> bound;

void Write(uint64_t* slot, uint64_t value) {
  DWORD before = 0;
  CHECK(VirtualProtect(slot, sizeof value, PAGE_READWRITE, &before));
  *slot = value;
  VirtualProtect(slot, sizeof value, before, &before);
}

void CALLBACK Unbind(ULONG reason, const Notification* change, void* /*context*/) {
  if (reason != 1) return;
  char* const base = change->base;
  const auto* header = reinterpret_cast<IMAGE_NT_HEADERS64*>(
      base + reinterpret_cast<IMAGE_DOS_HEADER*>(base)->e_lfanew);
  const DWORD table =
      header->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT].VirtualAddress;
  for (auto* each = reinterpret_cast<IMAGE_IMPORT_DESCRIPTOR*>(base + table);
       table != 0 && each->Name != 0; ++each) {
    auto* slot = reinterpret_cast<uint64_t*>(base + each->FirstThunk);
    for (auto* name = reinterpret_cast<uint64_t*>(base + each->OriginalFirstThunk); *name != 0;
         ++name, ++slot) {
      bound[slot] = *slot;
      Write(slot, *name);
    }
  }
}

size_t slots_bound_late = 0;

void CALLBACK Bind(ULONG /*reason*/, const Notification* /*change*/, void* /*context*/) {
  for (const auto& [slot, value] : bound) Write(slot, value);
  slots_bound_late += bound.size();
  bound.clear();
}

void Listen(decltype(&Bind) listener) {
  void* cookie = nullptr;
  CHECK(Find<LONG(ULONG, decltype(&Bind), void*, void**)>("ntdll", "LdrRegisterDllNotification")(
            0, listener, nullptr, &cookie) == 0);
}

}  // namespace

int main() {
  static bool is_on = false;
  Listen([](ULONG reason, const Notification* change, void* context) {
    if (is_on) Unbind(reason, change, context);
  });
  CHECK(Find<decltype(whoholds_start)>("whoholds", "whoholds_start")(nullptr, nullptr) ==
        WHOHOLDS_OK);
  auto* const where = Find<decltype(whoholds_where)>("whoholds", "whoholds_where");
  Listen(Bind);
  is_on = true;

  // Its function is found by number, so that no hook of GetProcAddress helps.
  HMODULE plugin = LoadLibraryA("plugin");
  CHECK(slots_bound_late > 0);
  const auto copy_of = reinterpret_cast<void* (*)(const void*, size_t)>(
      reinterpret_cast<void*>(GetProcAddress(plugin, MAKEINTRESOURCEA(1))));
  char* original = Fill(std::malloc(kSize));
  whoholds_place place{};
  place.size = sizeof place;
  CHECK(where(copy_of(original, kSize), 0, &place) == WHOHOLDS_OK && place.source == original);
}
