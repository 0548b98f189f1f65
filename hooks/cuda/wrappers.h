// The back end that stands between a program and the driver, however the program found it.
#pragma once

namespace whoholds::hooks::cuda {

bool IsEntryPoint(const char* symbol);

// What to give a program that looked the symbol up and found `address`.
void* Wrap(const char* symbol, void* address);

}  // namespace whoholds::hooks::cuda
