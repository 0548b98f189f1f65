// Checks that only debug builds make. A released library must never end its host.
#pragma once

#include "platform/process.h"

#ifdef NDEBUG
#define WHOHOLDS_ASSERT(condition) static_cast<void>(sizeof(condition))
#else
#include <cstdlib>
#define WHOHOLDS_ASSERT(condition) \
  ((condition) ? void()            \
               : (::whoholds::platform::Complain(__FILE__ ": failed: " #condition), std::abort()))
#endif
