#include "platform/linux/proc_files.h"

#include <algorithm>
#include <charconv>
#include <utility>
#include <vector>

#include "platform/exclusive.h"
#include "platform/linux/syscall.h"

namespace whoholds::platform {

ThreadStatus::ThreadStatus() {  // NOLINT(cppcoreguidelines-pro-type-member-init)
  constexpr size_t kLongestLine = 48;
  const Descriptor file("/proc/thread-self/status", O_RDONLY);
  std::array<char, kSmallestPage> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  size_t line_start = 0;
  for (int64_t size = piece.size(); size == piece.size(); file_size_ += size) {
    size = std::max<int64_t>(Syscall(SYS_read, file.get(), piece.data(), piece.size()), 0);
    for (std::string_view rest(piece.data(), size); !rest.empty();) {
      const size_t end = std::min(rest.find('\n'), rest.size());
      const size_t room = std::min(line_start + kLongestLine, text_.size() - 1) - length_;
      length_ += rest.copy(&text_[length_], std::min(end, room));
      if (end == rest.size() || length_ == text_.size() - 1) break;
      text_[length_++] = '\n';
      line_start = length_;
      rest.remove_prefix(end + 1);
    }
  }
}

std::optional<uint64_t> ThreadStatus::Field(std::string_view name, int base) const {
  const std::string_view text(text_.data(), length_);
  const size_t field = text.find(name);
  if (field == std::string_view::npos) return std::nullopt;
  const size_t digits = text.find_first_not_of(" \t", field + name.size());
  if (digits == std::string_view::npos) return std::nullopt;
  uint64_t number = 0;
  std::from_chars(text.data() + digits, text.data() + text.size(), number, base);
  return number;
}

std::string ReadWhole(const char* path) {
  std::string text;
  WithOwnDescriptors([&] {
    const Descriptor file(path, O_RDONLY);
    std::array<char, 4 * kSmallestPage> piece;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    for (int64_t size = 0; (size = Syscall(SYS_read, file.get(), piece.data(), piece.size())) > 0;)
      text.append(piece.data(), size);
  });
  return text;
}

std::span<const MappingCounts> CountByMapping(uint64_t& extra_calls) {
  constexpr uint64_t kCallsPerMapping = 50;
  struct Table {
    std::pair<std::optional<uint64_t>, std::optional<uint64_t>> sizes;
    std::vector<MappingCounts> mappings;
  };
  static constinit Table* table = nullptr;  // Hooks run after every destructor.
  if (table == nullptr) table = new Table;
  WithOwnDescriptors([&] {
    const ThreadStatus status;
    const std::pair sizes(status.Field("\nVmSize:"), status.Field("\nVmRSS:"));
    if (std::exchange(table->sizes, sizes) == sizes) return;
    table->mappings = ParseSmaps(ReadWhole("/proc/thread-self/smaps"));
    extra_calls += kCallsPerMapping * table->mappings.size();
  });
  return table->mappings;
}

}  // namespace whoholds::platform
