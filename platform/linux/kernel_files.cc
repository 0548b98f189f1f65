#include "platform/kernel_files.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "platform/exclusive.h"
#include "platform/linux/syscall.h"
#include "platform/memory.h"

namespace whoholds::platform {
namespace {

// Less, if the next page cannot be read.
size_t ReadUpTo(uint64_t address, size_t size, void* out) {
  if (ReadMemory(Range::Of(address, size), out)) return size;
  size = std::min(size, kSmallestPage - (address % kSmallestPage));
  return ReadMemory(Range::Of(address, size), out) ? size : 0;
}

}  // namespace

std::string ReadKernelFile(const std::string& path) {
  std::string text(8 * kKiB, '\0');
  size_t length = 0;
  WithOwnDescriptors([&] {
    const Descriptor file(path.c_str(), O_RDONLY);
    for (int64_t read = 1; read > 0 && length < text.size();) {
      read = Syscall(SYS_read, file.get(), text.data() + length, text.size() - length);
      length += std::max<int64_t>(read, 0);
    }
  });
  text.resize(length);
  return text;
}

std::vector<std::string> ReadVariables() {
  constexpr size_t kMostVariables = 4096;
  constexpr size_t kLength = 48;
  std::vector<Range> starts;
  std::array<uint64_t, 128> pointers{};
  auto at = reinterpret_cast<uint64_t>(environ);
  for (bool more = at != 0; more && starts.size() < kMostVariables;) {
    const size_t count = ReadUpTo(at, sizeof pointers, pointers.data()) / 8;
    more = count > 0;
    for (size_t i = 0; i < count && (more = pointers[i] != 0); ++i)
      starts.push_back(Range::Of(pointers[i], kLength));
    at += count * 8;
  }
  std::vector<std::array<char, kLength>> texts(starts.size());
  if (!ReadMemory(starts, texts.data())) {
    for (size_t i = 0; i < starts.size(); ++i) ReadUpTo(starts[i].begin, kLength, &texts[i]);
  }
  std::vector<std::string> variables;
  variables.reserve(texts.size());
  for (const auto& text : texts) variables.emplace_back(text.begin(), std::ranges::find(text, 0));
  return variables;
}

void CreateSmallFile(std::span<const std::string_view> path_parts, std::string_view content) {
  static std::array<char, PATH_MAX> path;  // The caller's stack may be tiny.
  size_t length = 0;
  for (const std::string_view part : path_parts) {
    if (length + part.size() >= path.size()) return;
    length += part.copy(path.data() + length, part.size());
  }
  path[length] = '\0';
  rlimit limit{};
  Syscall(SYS_getrlimit, RLIMIT_FSIZE, &limit);
  if (content.size() > limit.rlim_cur) return;
  const Descriptor file(path.data(), O_WRONLY | O_CREAT | O_EXCL);
  Syscall(SYS_write, file.get(), content.data(), content.size());
}

}  // namespace whoholds::platform
