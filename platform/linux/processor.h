// What differs between processors and is needed inline. Each folder's processor.h defines the same
// names, and its sources fill stack_switch.h and traced_thread.h.
#pragma once

#if defined(__x86_64__)
#include "platform/linux/x86_64/processor.h"
#elif defined(__aarch64__)
#include "platform/linux/aarch64/processor.h"
#else
#error "On Linux, whoholds supports only x86-64 and aarch64"
#endif
