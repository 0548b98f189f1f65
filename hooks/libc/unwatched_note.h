// The file that tells of a program which was started without the library.
#pragma once

#include <string>
#include <string_view>

#include "recording/format/unwatched_format.h"

namespace whoholds::hooks {

struct NotePlace {
  std::string folder;
  std::string host;
};

// These use no heap and leave errno alone. Call them only where a descriptor may be opened.

// Returns the number in the file's name, or -1 if there is no file.
int WriteUnwatchedNote(const NotePlace& place, const recording::UnwatchedRecord& record,
                       std::string_view program);
// For an exec that failed.
void RemoveUnwatchedNote(const NotePlace& place, int64_t pid, int number);

}  // namespace whoholds::hooks
