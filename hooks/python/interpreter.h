// The CPython in this process, found by its exported symbols, and where it keeps things.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "platform/modules.h"
#include "tracker/tracker.h"

namespace whoholds::hooks::python {

struct Object;  // PyObject

template <typename T>
T Field(const void* base, size_t offset) {
  T value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): most fields are pointers.
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(base) + offset, sizeof(T));
  return value;
}

// Byte offsets in one minor version's structures.
struct Layout {
  int minor;
  uint16_t thread_frame;  // The current frame, or the C frame that points to it.
  int16_t cframe_frame;   // Negative without C frames.
  uint16_t frame_previous;
  uint16_t frame_code;
  uint16_t frame_position;
  uint16_t frame_owner;
  uint16_t code_first_line;
  uint16_t code_file;  // Its name follows.
  uint16_t code_lines;
  uint16_t code_instructions;
  uint16_t ascii_text;
  uint16_t wide_text;
};

struct Interpreter {
  platform::Module module;
  Layout layout;
  const Object* code_type;
  int (*is_initialized)();
  void* (*this_thread_state)();
  int (*line_at)(const Object* code, int offset);
};

// Null until a supported one was noticed.
const Interpreter* TheInterpreter();

void NoticeModule(tracker::Tracker& tracker, const platform::Module& module);

inline const Object* TypeOf(const Object* object) { return Field<const Object*>(object, 8); }

// The characters of a str as they lie in memory, and the width of each.
std::pair<std::string_view, int> RawText(const Object* text);
// As UTF-8, with the bytes that a file name could not decode put back.
std::string TextOf(const Object* text, size_t most_characters = 4096);

}  // namespace whoholds::hooks::python
