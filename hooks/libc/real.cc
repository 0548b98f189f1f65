#include "hooks/libc/real.h"

#include <dlfcn.h>

namespace whoholds::hooks::real {

void FindAll() {
#define WHOHOLDS_FIND(name, ...) \
  name.address = reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>(dlsym(RTLD_NEXT, #name));
  WHOHOLDS_LIBC_FUNCTIONS(WHOHOLDS_FIND)
#undef WHOHOLDS_FIND
}

}  // namespace whoholds::hooks::real
