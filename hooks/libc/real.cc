#include "hooks/libc/real.h"

#include <dlfcn.h>

#include "platform/modules.h"

namespace whoholds::hooks::real {

void FindAll() {
  // Behind libc there is no next one. RTLD_DEFAULT may give the executable's own stub, which jumps
  // through a slot that will hold the hook.
  const bool has_next = platform::ShimPrecedesLibc();
#define WHOHOLDS_FIND_REAL(name, ...)                               \
  name.address = reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>( \
      has_next ? dlsym(RTLD_NEXT, #name) : platform::FindHostExport(#name));
  WHOHOLDS_LIBC_FUNCTIONS(WHOHOLDS_FIND_REAL)
#undef WHOHOLDS_FIND_REAL
}

}  // namespace whoholds::hooks::real
