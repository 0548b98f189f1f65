// The CPython in this process, found by its exported symbols, and where it keeps things.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "hooks/python/layouts/common.h"
#include "hooks/python/layouts/layout.h"
#include "platform/modules.h"
#include "tracker/events.h"

namespace whoholds::hooks::python {

struct Object;  // PyObject

template <typename T>
T Field(const void* base, size_t offset) {
  T value;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): most fields are pointers.
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(base) + offset, sizeof(T));
  return value;
}

struct Interpreter {
  platform::Module module;
  Layout layout;
  const Object* code_type;
  int (*is_initialized)();
  void* (*this_thread_state)();
  int (*address_to_line)(const Object* code, int offset);
  int (*address_to_location)(const Object* code, int offset, int*, int*, int*, int*);

  // Of the instruction at so many bytes. Zero if it has none.
  uint32_t LineAt(const Object* code, int offset) const;
};

// Null until a supported one was noticed.
const Interpreter* TheInterpreter();

void NoticeModule(tracker::Tracker& tracker, const platform::Module& module);

inline const Object* TypeOf(const Object* object) {
  return Field<const Object*>(object, offset::kObjectType);
}
inline uint64_t LengthOf(const Object* object) {
  return Field<uint64_t>(object, offset::kObjectLength);
}

// For the readers of stacks: the object as if its header had the usual length.
inline const Object* AsUsual(const Object* object, const Layout& layout) {
  return reinterpret_cast<const Object*>(reinterpret_cast<const char*>(object) +
                                         layout.longer_header);
}

// Null if the thread runs no Python code.
inline const void* InnermostFrame(const void* thread, const Layout& layout) {
  const void* frame = Field<const void*>(thread, layout.thread_frame);
  return frame != nullptr && layout.cframe_frame ? Field<const void*>(frame, *layout.cframe_frame)
                                                 : frame;
}

// Whether the frame runs no code, and only marks where C called the next one.
inline bool IsMarkerFrame(const void* frame, const Layout& layout) {
  return layout.first_marker_owner &&
         Field<uint8_t>(frame, *layout.frame_owner) >= *layout.first_marker_owner;
}

inline const Object* CodeOfFrame(const void* frame, const Layout& layout) {
  return reinterpret_cast<const Object*>(Field<uint64_t>(frame, layout.frame_code) &
                                         ~kReferenceTagBits);
}

// The characters of a str as they lie in memory, and the width of each.
std::pair<std::string_view, int> RawText(const Object* text);
// The same, inline: a stack walk needs it for every frame.
[[gnu::always_inline]] inline std::pair<std::string_view, int> RawText(const Object* text,
                                                                       const Layout& layout) {
  const size_t length = LengthOf(AsUsual(text, layout));
  const auto state =
      Field<uint32_t>(AsUsual(text, layout), offset::kTextState) >> layout.text_flags_shift;
  const int width = static_cast<int>((state & kTextWidthBits) >> std::countr_zero(kTextWidthBits));
  const bool compact = (state & kTextIsCompact) != 0;
  const bool ascii = (state & kTextIsAscii) != 0;
  const char* data = reinterpret_cast<const char*>(text) +
                     (compact && ascii ? layout.ascii_text : layout.wide_text);
  if (!compact) data = Field<const char*>(data, 0);
  if (data == nullptr || width == 0) return {"", 1};
  return {{data, length * width}, width};
}

// As UTF-8, with the bytes that a file name could not decode put back.
std::string TextOf(const Object* text, size_t most_characters = 4096);

}  // namespace whoholds::hooks::python
