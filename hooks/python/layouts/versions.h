// The CPython versions that can be read.
#pragma once

#include <array>

#include "hooks/python/layouts/cpython_3_10.h"
#include "hooks/python/layouts/cpython_3_11.h"
#include "hooks/python/layouts/cpython_3_12.h"
#include "hooks/python/layouts/cpython_3_13.h"
#include "hooks/python/layouts/cpython_3_14.h"
#include "hooks/python/layouts/cpython_3_15.h"
#include "hooks/python/layouts/free_threaded.h"

namespace whoholds::hooks::python {

// Oldest first, and then those without the GIL.
inline constexpr std::array kLayouts = {
    kCPython310, kCPython311,      kCPython312,      kCPython313,      kCPython314,
    kCPython315, FreeThreaded(13), FreeThreaded(14), FreeThreaded(15),
};

// Null for a version that is not listed.
constexpr const Layout* LayoutOf(int minor, bool is_free_threaded = false) {
  for (const Layout& layout : kLayouts) {
    if (layout.minor == minor && layout.is_free_threaded == is_free_threaded) return &layout;
  }
  return nullptr;
}

}  // namespace whoholds::hooks::python
