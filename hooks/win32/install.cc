#include "hooks/win32/install.h"

#include "hooks/cuda/wrappers.h"
#include "hooks/plain_calls.h"
#include "hooks/win32/hook.h"
#include "hooks/win32/torch.h"
#include "platform/windows/import_slots.h"
#include "platform/windows/module_table.h"

namespace whoholds::hooks::win32 {
namespace {

using platform::IsNamed;
using platform::Module;
using platform::NameStartsWith;

constinit bool hears_of_modules = false;

void* Redirect(const Module* importer, const char* symbol, void* function);

// Delay-loaded imports come this way too.
void* LookUp(Original<void*(HMODULE, const char*)> real, HMODULE library, const char* symbol) {
  void* function = real(library, symbol);
  if (function == nullptr || IS_INTRESOURCE(symbol) || platform::IsUnobserved()) return function;
  const nt::LastErrorKept kept;
  platform::RedirectNewlyBound();
  return Redirect(nullptr, symbol, function);
}

// Every form of LoadLibrary ends here.
nt::Status Load(Original<nt::Status(const void*, const void*, const void*, void*)> real,
                const void* folders, const void* flags, const void* name, void* library) {
  const nt::Status status = real(folders, flags, name, library);
  if (!platform::IsUnobserved()) platform::RedirectNewlyBound();
  return status;
}

constexpr std::array kOwnHooks = {Hook{"GetProcAddress", Reach::kImports, kRoutesOf<LookUp>},
                                  Hook{"LdrLoadDll", Reach::kAll, kRoutesOf<Load>}};

std::array<std::span<const Hook>, 7> AllHooks() {
  return {CopyHooks(), HeapHooks(),  LifetimeHooks(), PageHooks(),
          ReadHooks(), TorchHooks(), kOwnHooks};
}

const Hook* HookNamed(std::string_view symbol) {
  for (const std::span<const Hook> hooks : AllHooks()) {
    const auto hook = std::ranges::find(hooks, symbol, &Hook::symbol);
    if (hook != hooks.end()) return &*hook;
  }
  return nullptr;
}

bool IsKernel(const Module& module) {
  return IsNamed(module, "kernel32.dll") || IsNamed(module, "kernelbase.dll");
}

// Anybody else's function of the same name may take other arguments. An address in no module is
// another tool's hook.
bool IsTheKnownFunction(const char* symbol, const void* function) {
  const auto home = platform::ModuleAt(AddressOf(function));
  return !home || symbol[0] == '?' || IsKernel(*home) || IsNamed(*home, "ntdll.dll") ||
         NameStartsWith(*home, "ucrtbase") || NameStartsWith(*home, "msvcr") ||
         NameStartsWith(*home, "vcruntime");
}

// `importer` is null for a look-up.
bool Reaches(Reach reach, const Module* importer) {
  if (importer == nullptr) return reach == Reach::kAll || reach == Reach::kProgram;
  if (reach == Reach::kPython) return NameStartsWith(*importer, "python3");
  return reach == Reach::kAll || !IsKernel(*importer);
}

void* Redirect(const Module* importer, const char* symbol, void* function) {
  if (symbol[0] == 'c' && symbol[1] == 'u') return cuda::Wrap(symbol, function);
  const Hook* hook = HookNamed(symbol);
  if (hook == nullptr || !Reaches(hook->reach, importer) || IsOwnCode(function) ||
      !IsTheKnownFunction(symbol, function)) {
    return function;
  }
  if (void* entry = hook->routes.To(function)) return entry;
  Observe([&](Tracker& t) {
    t.Note("hooks", false,
           std::string(symbol) + " is defined in too many libraries for all to be hooked");
  });
  return function;
}

void* ToHook(const Module& importer, const char* symbol, void* function) {
  return Redirect(&importer, symbol, function);
}

void* ToOriginal(const Module& /*importer*/, const char* symbol, void* function) {
  const Hook* hook = HookNamed(symbol);
  for (size_t route = 0; hook != nullptr && route < kRoutes; ++route) {
    if (hook->routes.entry(route) == function) return hook->routes.originals[route];
  }
  return function;
}

void Prepare(const Module& module, bool is_fresh) {
  DetourTorch(module, is_fresh);
  if (platform::MissedASlot()) {
    Observe([](Tracker& t) {
      t.Note("hooks", false, "the imports of some libraries could not be changed");
    });
  }
  if (hears_of_modules) return;
  Observe([](Tracker& t) {
    t.Note("libraries", false, "the loader does not tell of new ones, so those were not hooked");
  });
}

void Unloaded(const Module& module) {
  for (const std::span<const Hook> hooks : AllHooks()) {
    for (const Hook& hook : hooks) {
      for (std::atomic<void*>& original : hook.routes.originals) {
        if (module.range.Contains(AddressOf(original))) original = nullptr;
      }
    }
  }
  ForgetTorch(module);
  Observe([](Tracker& t) { t.OnLibraryUnloaded(); });
}

}  // namespace

void PrepareHooks() {
  platform::SetRedirection({ToHook, ToOriginal, Prepare});
  hears_of_modules = platform::FollowModules({platform::RedirectImportsOf, Unloaded});
}

}  // namespace whoholds::hooks::win32
