// Runs a function on another stack. Each processor's folder has the code.
#pragma once

// Calls function(argument) below `top`, and returns 0. It stores in `*way_out` what lets
// whoholds_leave_stack make it return early, with 1.
extern "C" int whoholds_call_on_stack(void* argument, void (*function)(void*), void* top,
                                      void** way_out);
extern "C" [[noreturn]] void whoholds_leave_stack(void* way_out);
