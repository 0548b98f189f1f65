#include "platform/system_text.h"

#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "platform/process.h"

namespace whoholds::platform {

std::string AbsolutePath(const std::string& path) {
  return path.starts_with('/') ? path : WorkingDirectory() + "/" + path;
}

// strerror translates, which takes the host's locks and its malloc.
const char* ErrorText(int error) {
#if __GLIBC_PREREQ(2, 32)
  const char* text = strerrordesc_np(error);
#else
  const char* text = error >= 0 && error < _sys_nerr ? _sys_errlist[error] : nullptr;
#endif
  return text != nullptr ? text : "an unknown error";
}

std::vector<std::string> Variables() {
  std::vector<std::string> variables;
  for (char** each = environ; each != nullptr && *each != nullptr; ++each)
    variables.emplace_back(*each);
  return variables;
}

}  // namespace whoholds::platform
