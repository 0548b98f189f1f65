#include "hooks/python/dead_variables.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "hooks/python/labels.h"
#include "recording/known_libraries.h"

namespace whoholds::hooks::python {
namespace {

constexpr size_t kMostObjectsNearGuard = 512;
constexpr size_t kDeepestGuard = 3;
// Going through an instruction takes a fraction of what the governor counts as an item.
constexpr size_t kInstructionsInItem = 8;
constexpr uint32_t kLongestStatement = 256;

bool IsText(const Object* object, std::string_view text) {
  return Is(object, kTextFamily) && RawText(object).first == text;
}

std::optional<uint32_t> IndexIn(const Object* names, std::string_view name) {
  const std::span items = ItemsOfTuple(names);
  const auto found =
      std::ranges::find_if(items, [&](const Object* each) { return IsText(each, name); });
  return found != items.end() ? std::optional<uint32_t>(found - items.begin()) : std::nullopt;
}

bool IsPartOfName(char c) {
  return known::IsSmallLetter(c) || known::IsCapital(c) || c == '_' || (c >= '0' && c <= '9');
}

// DuckDB finds "from table" among its caller's variables, and pandas finds "@table".
bool Mentions(std::string_view text, std::string_view name) {
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || !IsPartOfName(text[at - 1])) &&
        (end == text.size() || !IsPartOfName(text[end])))
      return true;
  }
  return false;
}

bool IsMentionedIn(const Object* constant, std::string_view name) {
  if (Is(constant, kTupleFamily))
    return std::ranges::any_of(ItemsOfTuple(constant),
                               [&](const Object* item) { return IsMentionedIn(item, name); });
  if (!Is(constant, kTextFamily)) return false;
  const auto [text, width] = RawText(constant);
  return width == 1 ? Mentions(text, name) : Mentions(TextOf(constant, LengthOf(constant)), name);
}

// Whether the code can get at the variable, or at its memory, by a way that is no plain read. A
// global can also be read by the functions that are defined in the code.
bool MayReachOtherwise(const Object* code, std::string_view name, bool is_global, bool is_inner) {
  for (const Object* used : ItemsOfTuple(Member(code, py.layout.code_names))) {
    const std::string_view text = RawText(used).first;
    if (known::IsOneOf(text, known::kWaysToVariables) || (is_inner && text == name)) return true;
  }
  const std::span constants = ItemsOfTuple(Member(code, py.layout.code_constants));
  return std::ranges::any_of(constants, [&](const Object* constant) {
    if (TypeOf(constant) == TheInterpreter()->code_type)
      return is_global && MayReachOtherwise(constant, name, true, true);
    return IsMentionedIn(constant, name);
  });
}

// Empty for a frame that has not begun.
std::optional<uint32_t> OffsetOf(const void* frame) {
  const Layout& layout = py.layout;
  const int64_t offset =
      layout.position_is_index
          ? Field<int32_t>(frame, layout.frame_position)
          : (Field<const char*>(frame, layout.frame_position) -
             reinterpret_cast<const char*>(CodeOfFrame(frame)) - *layout.code_instructions) /
                static_cast<int64_t>(size_of::kInstruction);
  return offset >= 0 ? std::optional<uint32_t>(offset) : std::nullopt;
}

}  // namespace

// A lock or a temporary file is held for what happens when it goes, and so is an object with one.
bool DeadVariables::MayBeGuard(const Object* value) {
  std::vector<Ref> near = {{Ref::kPython, value}};
  for (size_t depth = 0, begin = 0; depth <= kDeepestGuard; ++depth) {
    const size_t end = std::min(near.size(), kMostObjectsNearGuard);
    for (; begin < end; ++begin) {
      const auto* object = near[begin].As<Object>();
      const Objects::Kind kind = objects_.KindOf(object);
      if (Is(object, kTypeFamily) || TypeOf(object) == py.PyFunction_Type ||
          kind == Objects::Kind::kTensor || kind == Objects::Kind::kArray)
        continue;
      if ((classes_.Of(TypeOf(object)).methods & (recording::kClose | recording::kFinalizer)) != 0)
        return true;
      objects_.ForEachReferent(object, {0, kMostObjectsNearGuard},
                               [&](const Object* referent, uint64_t /*position*/) {
                                 near.emplace_back(Ref::kPython, referent);
                                 return near.size() < kMostObjectsNearGuard;
                               });
    }
  }
  return false;
}

std::optional<tracker::DeadVariable> DeadVariables::Judge(const void* frame, const Object* name,
                                                          const Object* value) {
  const Object* code = CodeOfFrame(frame);
  if (!Is(name, kTextFamily) || TypeOf(value) == py.PyCell_Type || !task_.MayGoOn())
    return std::nullopt;
  const std::string_view text = RawText(name).first;
  const bool is_global =
      Member(frame, py.layout.frame_locals) == Member(frame, py.layout.frame_globals);
  const auto index =
      IndexIn(Member(code, is_global ? py.layout.code_names : py.layout.code_variable_names), text);
  const std::optional<uint32_t> offset = OffsetOf(frame);
  // super() reads the first argument unseen.
  if (!index || !offset ||
      (*index == 0 && !is_global && IndexIn(Member(code, py.layout.code_names), "super")))
    return std::nullopt;
  const auto [entry, is_new] = codes_.try_emplace(code);
  if (is_new) entry->second = Bytecode::Of(code);
  const std::optional<Bytecode>& bytecode = entry->second;
  const Bytecode::Variable variable{*index, is_global};
  if (!bytecode) return std::nullopt;
  const uint64_t pass = 1 + (bytecode->size() / kInstructionsInItem);
  task_.Count({.items = pass});
  if (bytecode->MayRead(variable, *offset)) return std::nullopt;
  task_.Count({.items = Bytecode::kMostUsesTried * pass});
  if (MayReachOtherwise(code, text, is_global, false) || MayBeGuard(value)) return std::nullopt;
  const auto line_at = [&](uint32_t at) {
    return static_cast<uint32_t>(
        TheInterpreter()->LineAt(code, static_cast<int>(size_of::kInstruction * at)));
  };
  const std::optional<Bytecode::Use> use = bytecode->LastUse(variable, *offset);
  if (!use) return std::nullopt;
  recording::DeadVariableRecord record{.line = line_at(*offset), .last_use = line_at(use->begin)};
  // The statement may run over several lines.
  for (uint32_t at = use->begin; at <= std::min(use->end, use->begin + kLongestStatement); ++at)
    record.last_use = std::max(record.last_use, line_at(at));
  const bool is_of_last_round = use->begin > *offset;
  if (is_of_last_round ? record.last_use <= record.line || !use->is_last_in_loop
                       : record.last_use >= record.line)
    return std::nullopt;
  if (is_of_last_round && !use->is_last_on_every_path) {
    // It is read after the loop, and a branch earlier in this line may lead there.
    uint32_t start = *offset;
    while (start > 0 && line_at(start - 1) == record.line) --start;
    if (bytecode->MayRead(variable, start)) return std::nullopt;
  }
  record.dead_from = use->is_last_on_every_path ? record.last_use + 1 : record.line;
  return tracker::DeadVariable{.record = record,
                               .function = TextOf(Member(code, py.layout.code_name)),
                               .file = TextOf(Member(code, py.layout.code_file))};
}

}  // namespace whoholds::hooks::python
