// The CPython versions that can be read.
#pragma once

#include <array>

#include "hooks/python/layouts/cpython_3_10.h"
#include "hooks/python/layouts/cpython_3_11.h"
#include "hooks/python/layouts/cpython_3_12.h"
#include "hooks/python/layouts/cpython_3_13.h"
#include "hooks/python/layouts/cpython_3_14.h"

namespace whoholds::hooks::python {

// Oldest first.
inline constexpr std::array kLayouts = {
    kCPython310, kCPython311, kCPython312, kCPython313, kCPython314,
};

// Null for a version that is not listed.
constexpr const Layout* LayoutOf(int minor) {
  for (const Layout& layout : kLayouts) {
    if (layout.minor == minor) return &layout;
  }
  return nullptr;
}

}  // namespace whoholds::hooks::python
