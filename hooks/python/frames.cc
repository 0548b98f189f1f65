#include "hooks/python/frames.h"

#include <xxhash.h>

#include <array>

#include "hooks/python/interpreter.h"

namespace whoholds::hooks::python {
namespace {

const Object* FileOf(const Object* code, const Layout& layout) {
  return Field<const Object*>(code, layout.code_file);
}
const Object* NameOf(const Object* code, const Layout& layout) {
  return Field<const Object*>(code, layout.code_name);
}

std::string_view LineTableOf(const Object* code, const Layout& layout) {
  const Object* lines = AsUsual(Field<const Object*>(code, layout.code_lines), layout);
  return {reinterpret_cast<const char*>(lines) + offset::kBytesData, LengthOf(lines)};
}

// In bytes from the function's first instruction.
uint64_t PositionOf(const void* frame, const Object* code, const Layout& layout) {
  if (layout.position_is_index)
    return size_of::kInstruction * Field<int32_t>(frame, layout.frame_position);
  uint64_t first = reinterpret_cast<uint64_t>(code) + *layout.code_instructions;
  if (layout.code_copies) {
    const auto copy = Field<uint32_t>(frame, *layout.frame_copy_index);
    if (copy != 0) {
      first = Field<uint64_t>(Field<const void*>(code, *layout.code_copies),
                              offset::kCopiesItems + (sizeof first * copy));
    }
  }
  return Field<uint64_t>(frame, layout.frame_position) - first;
}

// "Block" for "build.<locals>.Block.forward".
std::string OwnerOf(const Object* code, const Layout& layout) {
  if (!layout.code_qualified_name) return "";
  std::string name = TextOf(Field<const Object*>(code, *layout.code_qualified_name));
  const size_t dot = name.rfind('.');
  name.resize(dot != std::string::npos ? dot : 0);
  return name.ends_with('>') ? "" : name.substr(name.rfind('.') + 1);
}

// By content, since a code object's address is reused as soon as it is freed.
[[gnu::noinline]] uint64_t HashOf(const Object* code, const Layout& layout) {
  const std::string_view lines = LineTableOf(code, layout);
  uint64_t key = Field<uint32_t>(code, layout.code_first_line) | (lines.size() << 32);
  for (const std::string_view part : {RawText(FileOf(code, layout)).first,
                                      RawText(NameOf(code, layout)).first, lines.substr(0, 240)}) {
    key = XXH3_64bits_withSeed(part.data(), std::min<size_t>(part.size(), 4096), key);
  }
  return key;
}

uint64_t LastWordOf(std::string_view text) {
  uint64_t word = 0;
  if (text.size() >= sizeof word) {
    __builtin_memcpy(&word, text.data() + text.size() - sizeof word, sizeof word);
    return word;
  }
  for (const char each : text) word = (word << 8) | static_cast<uint8_t>(each);
  return word;
}

// Hashing is slow, so a hash is reused while the function's parts have the same addresses and its
// file's name has the same ending. Generated functions often differ only in that ending.
uint64_t KeyOf(const Object* code, const Layout& layout) {
  struct Marks {
    const Object* lines;
    const char* file;
    const Object* name;
    uint64_t numbers;
    uint64_t ending;
    uint64_t before_ending;

    bool operator==(const Marks&) const = default;
  };
  struct Known {
    Marks marks;
    uint64_t key;
  };
  static constinit std::array<Known, 256> known{};
  // Its own length, where it has one, spares a look at another object.
  const uint64_t length =
      layout.code_instructions ? LengthOf(AsUsual(code, layout)) : LineTableOf(code, layout).size();
  const std::string_view file = RawText(FileOf(code, layout), layout).first;
  const Marks marks = {
      Field<const Object*>(code, layout.code_lines),
      file.data(),
      NameOf(code, layout),
      Field<uint32_t>(code, layout.code_first_line) ^ (length << 24) ^ (file.size() << 48),
      LastWordOf(file),
      LastWordOf(file.substr(0, SaturatingSub(file.size(), 8)))};
  Known& slot = known[(reinterpret_cast<uint64_t>(code) * 0x9e3779b97f4a7c15U) >> 56];
  if (marks != slot.marks) slot = {marks, HashOf(code, layout)};
  return slot.key;
}

class PythonFrames final : public tracker::ScriptFrames {
 public:
  [[gnu::hot]] size_t Walk(std::span<Frame> out) override {
    const Interpreter* python = TheInterpreter();
    // Once finalisation begins, other threads' states are freed under them.
    if (python == nullptr || python->is_initialized() == 0) return 0;
    const Layout& layout = python->layout;
    const void* thread = python->this_thread_state();
    const void* frame = thread != nullptr ? InnermostFrame(thread, layout) : nullptr;
    size_t depth = 0;
    for (; frame != nullptr && depth < out.size();
         frame = Field<const void*>(frame, layout.frame_previous)) {
      if (IsMarkerFrame(frame, layout)) {
        if (depth > 0) out[depth - 1].entry = true;
        continue;
      }
      const Object* code = CodeOfFrame(frame, layout);
      if (code == nullptr || TypeOf(AsUsual(code, layout)) != python->code_type) break;
      // The frame that the interpreter puts around __init__ has one str as its name and its file.
      if (layout.has_init_frames && FileOf(code, layout) == NameOf(code, layout)) continue;
      out[depth++] = {
          .code = code,
          .code_key = KeyOf(code, layout),
          .position = static_cast<uint32_t>(PositionOf(frame, code, layout)),
          .entry = layout.frames_are_objects ||
                   (layout.frame_is_entry && Field<bool>(frame, *layout.frame_is_entry))};
    }
    return depth;
  }

  Function FunctionOf(const Frame& frame) override {
    const auto* code = static_cast<const Object*>(frame.code);
    const Layout& layout = TheInterpreter()->layout;
    return {TextOf(NameOf(code, layout)), TextOf(FileOf(code, layout)), OwnerOf(code, layout)};
  }

  uint32_t LineOf(const Frame& frame) override {
    return TheInterpreter()->LineAt(static_cast<const Object*>(frame.code),
                                    static_cast<int>(frame.position));
  }
};

constinit PythonFrames frames;

}  // namespace

tracker::ScriptFrames& Frames() { return frames; }

}  // namespace whoholds::hooks::python
