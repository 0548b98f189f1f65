// Whether the system lets the library make its system calls.
#pragma once

namespace whoholds::cli {

// True under a seccomp filter, such as systemd's, that kills a process for reading its own memory
// in the library's way.
bool FilterWouldKillShim();

}  // namespace whoholds::cli
