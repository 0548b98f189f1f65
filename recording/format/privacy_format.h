// The records by which analysis knows what it may quote, and which hashes it can compare.
#pragma once

#include <cstdint>

#include "platform/file_stamp.h"
#include "recording/format/format.h"

namespace whoholds::recording {

// A later one replaces it.
struct PrivacyRecord {
  static constexpr RecordType kType = RecordType::kFirstOfPrivacy;
  uint64_t program_started = 0;  // Nanoseconds since 1970. It cannot have read a file earlier.
  uint64_t key_check = 0;        // Equal for processes whose hashes have one key; zero for none.
  uint64_t no_mask = 0;
};

// The file of a Python function or of a module, when a stack first passed through that file.
struct FileStampRecord {
  static constexpr RecordType kType = RecordType::kFirstOfPrivacy + 1;
  CodeId code{};
  ModuleId module{};
  platform::FileStamp stamp;
};

// A notebook's cell that a stack passed through. Tail: its file's name, a NUL, and its masked text.
struct CellRecord {
  static constexpr RecordType kType = RecordType::kFirstOfPrivacy + 2;
  uint32_t number = 0;
  uint32_t reserved = 0;
};

}  // namespace whoholds::recording
