#include "hooks/libc/lookups.h"

#include <dlfcn.h>
#include <link.h>

#include <string_view>

#include "hooks/cuda/cupti.h"
#include "hooks/cuda/wrappers.h"
#include "hooks/hook.h"
#include "hooks/libc/real.h"
#include "platform/linux/processor.h"
#include "platform/modules.h"

namespace whoholds::hooks {
namespace {

using real::Lookup;

Lookup* NextLookup() {
  if (real::dlsym.address == nullptr) real::FindAll();
  return real::dlsym.address;
}

// Whether a look-up there would find the real library, going by a symbol that we do not export.
bool Reaches(void* library, const char* symbol) {
  return PlainLookup(library, cuda::IsSubscription(symbol) ? "cuptiUnsubscribe"
                                                           : "cuDriverGetVersion") != nullptr;
}

// A library that was loaded privately also sees what it was linked with.
bool CallerReaches(const void* caller, const char* symbol) {
  if (Reaches(RTLD_DEFAULT, symbol)) return true;
  const auto module = platform::ModuleAt(reinterpret_cast<uint64_t>(caller));
  void* library = module ? dlopen(module->name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  const bool reaches = library != nullptr && Reaches(library, symbol);
  if (library != nullptr) real::dlclose(library);
  return reaches;
}

void* LookUpCuda(void* library, const char* symbol) {
  if (library == RTLD_NEXT) library = RTLD_DEFAULT;
  const bool is_there = Reaches(library, symbol) && platform::FindNextExport(symbol) != nullptr;
  void* address = PlainLookup(library, symbol);
  // Our export must not tell a program that CUDA is here. This look-up fails as its own would have.
  if (!is_there && IsOwnCode(address)) return PlainLookup(RTLD_NEXT, symbol);
  if (address != nullptr && cuda::IsSubscription(symbol)) cuda::YieldCupti();
  return address != nullptr ? cuda::Wrap(symbol, address) : nullptr;
}

// The driver alone is told that this variable names the shim. The environment stays as it is, and
// a tool that has set the variable keeps it.
char* OrInjection(char* value, const char* name, const void* return_address) {
  if (value != nullptr || name[0] != 'C' || std::string_view(name) != "CUDA_INJECTION64_PATH")
    return value;
  const auto caller = platform::ModuleAt(reinterpret_cast<uint64_t>(return_address));
  if (!caller || std::string_view(caller->name).find("libcuda.so") == std::string_view::npos ||
      !cuda::WantsInjection()) {
    return nullptr;
  }
  return const_cast<char*>(platform::ModuleAt(reinterpret_cast<uint64_t>(&IsOwnCode))->name);
}

}  // namespace

[[gnu::noinline]] void* PlainLookup(void* library, const char* symbol) {
  void* volatile address = NextLookup()(library, symbol);  // No tail call: RTLD_NEXT is after us.
  return address;
}

bool IsOwnCode(const void* address) {
  const auto module = platform::ModuleAt(reinterpret_cast<uint64_t>(address));
  return module && module->dynamic == _DYNAMIC;
}

extern "C" [[gnu::used]] Lookup* whoholds_choose_lookup(void* library, const char* symbol,
                                                        const void* caller) {
  Lookup* next = NextLookup();
  if (symbol == nullptr || symbol[0] != 'c' || symbol[1] != 'u' ||
      !(cuda::IsEntryPoint(symbol) || cuda::IsSubscription(symbol))) {
    return next;
  }
  const bool depends_on_caller = library == RTLD_NEXT || library == RTLD_DEFAULT;
  return depends_on_caller && platform::FindNextExport(symbol) != nullptr &&
                 CallerReaches(caller, symbol)
             ? next
             : LookUpCuda;
}

// The loader takes the caller from the return address, so this must end in a jump.
WHOHOLDS_ROUTED_ENTRY(".globl", "dlsym", "whoholds_choose_lookup");

WHOHOLDS_HOOK("getenv", char*, Getenv, (const char* name)) {
  return OrInjection(real::getenv(name), name, __builtin_return_address(0));
}

WHOHOLDS_HOOK("secure_getenv", char*, SecureGetenv, (const char* name)) {
  return OrInjection(real::secure_getenv(name), name, __builtin_return_address(0));
}

}  // namespace whoholds::hooks
