#include "hooks/libc/lookups.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <string_view>

#include "hooks/cuda/cupti.h"
#include "hooks/cuda/wrappers.h"
#include "hooks/hook.h"
#include "platform/modules.h"

namespace whoholds::hooks {
namespace {

using Lookup = void*(void*, const char*);
using GetVariable = char*(const char*);

constinit std::atomic<Lookup*> next_lookup{nullptr};
constinit std::atomic<GetVariable*> next_getenv{nullptr};

// It may run before anything else, a sanitizer's start-up included, so it calls only the loader.
Lookup* NextLookup() {
  if (Lookup* known = next_lookup.load(std::memory_order_acquire)) return known;
  auto* libc = reinterpret_cast<Lookup*>(dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.34"));
  if (libc == nullptr)
    libc = reinterpret_cast<Lookup*>(dlvsym(RTLD_DEFAULT, "dlsym", "GLIBC_2.34"));
  // Another preloaded library may hook these too. None follows a shim that was loaded after libc.
  auto* getenv = reinterpret_cast<GetVariable*>(libc(RTLD_NEXT, "getenv"));
  auto* next = reinterpret_cast<Lookup*>(libc(RTLD_NEXT, "dlsym"));
  next_getenv =
      getenv != nullptr ? getenv : reinterpret_cast<GetVariable*>(libc(RTLD_DEFAULT, "getenv"));
  return next_lookup = next != nullptr ? next : libc;
}

void* LookUpCuda(void* library, const char* symbol) {
  void* address = PlainLookup(library == RTLD_NEXT ? RTLD_DEFAULT : library, symbol);
  // Our export must not tell a program that CUDA is here. This look-up fails as its own would have.
  if (IsOwnCode(address) && platform::FindNextExport(symbol) == nullptr) {
    return PlainLookup(RTLD_NEXT, symbol);
  }
  if (address != nullptr && cuda::IsSubscription(symbol)) cuda::YieldCupti();
  return address != nullptr ? cuda::Wrap(symbol, address) : nullptr;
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

extern "C" [[gnu::used]] Lookup* whoholds_choose_lookup(void* library, const char* symbol) {
  Lookup* next = NextLookup();
  if (symbol == nullptr || symbol[0] != 'c' || symbol[1] != 'u' ||
      !(cuda::IsEntryPoint(symbol) || cuda::IsSubscription(symbol))) {
    return next;
  }
  const bool depends_on_caller = library == RTLD_NEXT || library == RTLD_DEFAULT;
  return depends_on_caller && platform::FindNextExport(symbol) != nullptr ? next : LookUpCuda;
}

// The loader takes the caller from the return address, so this must end in a jump.
asm(R"(
  .pushsection .text
  .globl dlsym
  .type dlsym, @function
dlsym:
  .cfi_startproc
  endbr64
  sub $24, %rsp
  .cfi_adjust_cfa_offset 24
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  call whoholds_choose_lookup
  mov (%rsp), %rdi
  mov 8(%rsp), %rsi
  add $24, %rsp
  .cfi_adjust_cfa_offset -24
  jmp *%rax
  .cfi_endproc
  .size dlsym, . - dlsym
  .popsection
)");

// The driver alone is told that this variable names the shim. The environment stays as it is, and
// a tool that has set the variable keeps it.
WHOHOLDS_HOOK("getenv", char*, Getenv, (const char* name)) {
  NextLookup();
  char* value = next_getenv.load(std::memory_order_relaxed)(name);
  if (value != nullptr || name[0] != 'C' || std::string_view(name) != "CUDA_INJECTION64_PATH") {
    return value;
  }
  const auto caller = platform::ModuleAt(reinterpret_cast<uint64_t>(__builtin_return_address(0)));
  if (!caller || std::string_view(caller->name).find("libcuda.so") == std::string_view::npos ||
      !cuda::WantsInjection()) {
    return nullptr;
  }
  return const_cast<char*>(platform::ModuleAt(reinterpret_cast<uint64_t>(&IsOwnCode))->name);
}

}  // namespace whoholds::hooks
