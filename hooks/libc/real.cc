#include "hooks/libc/real.h"

#include "platform/modules.h"

namespace whoholds::hooks::real {

void FindAll() {
#define WHOHOLDS_FIND_REAL(name, ...) \
  name.address =                      \
      reinterpret_cast<std::add_pointer_t<__VA_ARGS__>>(platform::FindNextExportAtLoad(#name));
  WHOHOLDS_LIBC_FUNCTIONS(WHOHOLDS_FIND_REAL)
#undef WHOHOLDS_FIND_REAL
}

}  // namespace whoholds::hooks::real
