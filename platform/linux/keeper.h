// A process that has changed its user may no longer enter the output folder. A launcher that runs
// as root keeps the folder for it: it opens the process's files, and passes them over a socket.
//
// Nothing here uses the heap. Call it only where platform::Descriptor may be used.
#pragma once

#include <sys/un.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace whoholds::platform {

struct KeeperRequest {
  enum class Kind : uint32_t { kCreate, kReopen, kLibrary };

  Kind kind{};
  std::array<char, 256> name{};  // Of a file in the folder.
};

// A file's descriptor comes with it.
struct KeeperReply {
  int32_t error = 0;
  std::array<char, 128> library{};  // The path of a copy that every user can read.
};

// In the abstract namespace, so it leaves no file.
sockaddr_un KeeperAddress(std::string_view folder);

// Opens a file of the output folder to read and write, by the keeper if need be. With `create`, it
// must be a new one. Returns the descriptor, or an errno negated.
int64_t OpenInOutputFolder(const char* path, bool create);

// The reply has an empty path if there is no keeper, or no copy.
KeeperReply AskForLibrary(std::string_view folder);

}  // namespace whoholds::platform
