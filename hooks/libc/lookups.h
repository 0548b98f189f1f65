// dlsym and getenv, through which CUDA's libraries find each other and their tools.
#pragma once

namespace whoholds::hooks {

// dlsym without the hook.
void* PlainLookup(void* library, const char* symbol);

bool IsOwnCode(const void* address);

}  // namespace whoholds::hooks
