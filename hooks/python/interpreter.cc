#include "hooks/python/interpreter.h"

#include <atomic>
#include <charconv>

#include "hooks/python/layouts/versions.h"

namespace whoholds::hooks::python {
namespace {

constinit Interpreter found{};
std::atomic<const Interpreter*> interpreter{nullptr};

template <typename T>
bool Find(const platform::Module& module, const char* symbol, T& out) {
  out = reinterpret_cast<T>(platform::FindExport(module, symbol));
  return out != nullptr;
}

void AppendUtf8(uint32_t point, std::string& out) {
  const bool is_escaped_byte = point >= 0xdc80 && point <= 0xdcff;
  if (point < 0x80 || is_escaped_byte) {
    out += point == 0 ? '?' : static_cast<char>(point);
    return;
  }
  const int more = 1 + (point >= 0x800 ? 1 : 0) + (point >= 0x10000 ? 1 : 0);
  out += static_cast<char>((0xff80U >> more) | (point >> (6 * more)));
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | ((point >> (6 * i)) & 0x3f));
}

void NoteSupport(tracker::Tracker& tracker, std::string_view version) {
  tracker.Note("python", true, "stacks of CPython " + std::string(version));
  if (!found.layout.is_free_threaded) return;
  const char* const why = "the objects of a free-threaded CPython are not read";
  tracker.Note("holders", false, why);
  tracker.Note("cycles", false, why);
}

void NoteNoSupport(tracker::Tracker& tracker, const std::string& version, int minor,
                   bool traces_references) {
  const std::string known = "CPython 3." + std::to_string(kLayouts.front().minor) + " to 3." +
                            std::to_string(kLayouts.back().minor);
  tracker.Note("python", false,
               "Python " + version + (traces_references ? " in a special build" : "") +
                   " is not supported (" + known + " are), so stacks are native only");
  if (minor <= kLayouts.back().minor) return;
  tracker.Note(recording::kNewerPython, false,
               "Python " + version + " is newer than this whoholds, which knows " + known +
                   ". It sees no Python lines, holders or cycles, so look for a newer whoholds");
}

}  // namespace

const Interpreter* TheInterpreter() { return interpreter.load(std::memory_order_acquire); }

void NoticeModule(tracker::Tracker& tracker, const platform::Module& module) {
  const char* (*get_version)() = nullptr;
  const bool is_known = TheInterpreter() != nullptr;
  if ((is_known && module.dynamic != found.module.dynamic) ||
      !Find(module, "Py_GetVersion", get_version))
    return;
  std::string_view version = get_version();
  version = version.substr(0, version.find(' '));
  // Each recording needs the notes.
  if (is_known) return NoteSupport(tracker, version);
  int minor = 0;
  if (version.starts_with("3."))
    std::from_chars(version.data() + 2, version.data() + version.size(), minor);
  const Layout* layout =
      LayoutOf(minor, platform::FindExport(module, "_Py_DecRefShared") != nullptr);
  const bool traces_references = layout != nullptr && layout->tracing_moves_fields &&
                                 platform::FindExport(module, "_Py_ForgetReference") != nullptr;
  if (layout == nullptr || traces_references || !Find(module, "PyCode_Type", found.code_type) ||
      !Find(module, "Py_IsInitialized", found.is_initialized) ||
      !Find(module, "PyGILState_GetThisThreadState", found.this_thread_state) ||
      !Find(module, "PyCode_Addr2Line", found.address_to_line) ||
      (layout->is_free_threaded &&
       !Find(module, "PyCode_Addr2Location", found.address_to_location))) {
    return NoteNoSupport(tracker, std::string(version), minor, traces_references);
  }
  found.module = module;
  found.layout = *layout;
  interpreter.store(&found, std::memory_order_release);
  NoteSupport(tracker, version);
}

// In some builds without the GIL, the plainer function takes a lock of the interpreter's.
uint32_t Interpreter::LineAt(const Object* code, int offset) const {
  if (!layout.is_free_threaded) return std::max(0, address_to_line(code, offset));
  int line = 0;
  int ignored = 0;
  if (offset < static_cast<int64_t>(size_of::kInstruction * LengthOf(AsUsual(code, layout))))
    address_to_location(code, offset, &line, &ignored, &ignored, &ignored);
  return std::max(0, line);
}

std::pair<std::string_view, int> RawText(const Object* text) { return RawText(text, found.layout); }

std::string TextOf(const Object* text, size_t most_characters) {
  const auto [raw, width] = RawText(text);
  std::string out;
  for (size_t i = 0; i < std::min(raw.size() / width, most_characters); ++i) {
    uint32_t point = 0;
    std::memcpy(&point, &raw[i * width], width);
    AppendUtf8(point, out);
  }
  return out;
}

}  // namespace whoholds::hooks::python
