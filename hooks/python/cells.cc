#include "hooks/python/cells.h"

#include <string>

#include "hooks/python/api.h"
#include "recording/format/privacy_format.h"
#include "recording/secrets/source_text.h"

namespace whoholds::hooks::python {
namespace {

constexpr size_t kLongestCell = 64 * kKiB;

const Object* GlobalOfModule(std::string_view module_name, std::string_view name, uint64_t family) {
  const Object* module = ItemNamed(py.PyImport_GetModuleDict(), module_name);
  if (module == nullptr || TypeOf(module) != py.PyModule_Type) return nullptr;
  const Object* value = ItemNamed(Member(module, offset::kModuleDict), name);
  return value != nullptr && Is(value, family) ? value : nullptr;
}

std::span<const Object* const> ItemsOfList(const Object* list) {
  if (list == nullptr || !Is(list, kListFamily)) return {};
  return {Field<const Object* const*>(list, offset::kListItems), LengthOf(list)};
}

std::string TextOfCell(const Object* text) {
  return Is(text, kTextFamily) ? TextOf(text, kLongestCell) : "";
}

// An entry of linecache has a size, a time, the lines and a name.
std::string CachedText(const std::string& file) {
  const Object* entry = ItemNamed(GlobalOfModule("linecache", "cache", kDictFamily), file);
  if (entry == nullptr || !Is(entry, kTupleFamily) || LengthOf(entry) < 3) return "";
  std::string text;
  for (const Object* line : ItemsOfList(ItemsOfTuple(entry)[2])) {
    if (text.size() < kLongestCell) text += TextOfCell(line);
  }
  return text;
}

// That of the last input with this text. Other code, such as a magic's, is part of the running
// cell.
uint32_t NumberOfCell(std::span<const Object* const> inputs, std::string text) {
  text.erase(text.find_last_not_of('\n') + 1);
  for (size_t number = inputs.size() - 1; number > 0; --number) {
    std::string input = TextOfCell(inputs[number]);
    if (input.erase(input.find_last_not_of('\n') + 1) == text) return number;
  }
  return inputs.size() - 1;
}

std::string CellToKeep(const std::string& text, const recording::Options& options) {
  if (options.no_source) return "";
  if (options.no_mask) return text;
  const recording::SourceText source(text, recording::Language::kPython);
  std::string masked;
  for (size_t line = 1; line <= source.line_count(); ++line)
    masked += source.MaskedLine(line, [](const std::string& /*path*/) { return false; }) + "\n";
  return masked;
}

}  // namespace

void RecordNewCells(tracker::Tracker& tracker) {
  for (const std::string& file : tracker.snapshots().TakeNewCells()) {
    const std::span inputs = ItemsOfList(GlobalOfModule("__main__", "_ih", kListFamily));
    const std::string text = CachedText(file);
    if (inputs.size() < 2 || text.empty()) continue;
    tracker.writer().Append(recording::CellRecord{.number = NumberOfCell(inputs, text)},
                            file + '\0' + CellToKeep(text, tracker.options()));
  }
}

}  // namespace whoholds::hooks::python
