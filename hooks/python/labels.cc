#include "hooks/python/labels.h"

#include <utility>

#include "recording/secrets/secrets.h"

namespace whoholds::hooks::python {
namespace {

// Reports hold no values, and a longer key or a larger number is more likely one.
constexpr size_t kLongestKey = 64;
constexpr int64_t kLargestKey = 99'999;

std::string Indexed(uint64_t index) { return "[" + std::to_string(index) + "]"; }

std::string KeyText(const Object* key) {
  if (Is(key, kTextFamily) && LengthOf(key) <= kLongestKey) {
    if (const std::string text = TextOf(key); recording::IsHarmlessKey(text))
      return "['" + text + "']";
  }
  int overflow = 0;
  const int64_t number = Is(key, kIntFamily) ? py.PyLong_AsLongAndOverflow(key, &overflow) : 0;
  const bool is_small = number >= -kLargestKey && number <= kLargestKey;
  if (Is(key, kIntFamily) && overflow == 0 && (is_small || recording::AreAllKeysShown()))
    return "[" + std::to_string(number) + "]";
  const std::string_view type = NameOfType(TypeOf(key));
  return "[<" + std::string(type.substr(type.rfind('.') + 1, kLongestKey)) + ">]";
}

// The frame that a frame object, generator or coroutine keeps, or null.
const void* FrameIn(const Object* object) {
  const Layout& layout = py.layout;
  const Object* type = TypeOf(object);
  if (type == py.PyFrame_Type)
    return layout.frames_are_objects ? object : Member(object, *layout.frame_object_frame);
  const bool is_generator =
      type == py.PyGen_Type || type == py.PyCoro_Type || type == py.PyAsyncGen_Type;
  if (!is_generator || !layout.generator_frame) return nullptr;
  // A finished generator's frame still has its old pointers, but nothing refers through them.
  if (Field<int8_t>(object, *layout.generator_state) >= *layout.first_finished_state)
    return nullptr;
  return reinterpret_cast<const char*>(object) + *layout.generator_frame;
}

// The PyDictValues of an instance that keeps its attributes without a __dict__, or null.
const char* AttributeValues(const Object* object) {
  const Layout& layout = py.layout;
  const uint64_t flags = FlagsOf(TypeOf(object));
  const auto* bytes = reinterpret_cast<const char*>(object);
  if ((flags & kManagedDict) == 0) return nullptr;
  if (layout.values_pointer) {
    const auto* values = Field<const char*>(bytes - *layout.values_pointer, 0);
    if (!layout.values_pointer_is_tagged) return values;
    return (reinterpret_cast<uint64_t>(values) & 1) != 0 ? values + 1 : nullptr;
  }
  if (!layout.inline_values_valid || (flags & kInlineValues) == 0) return nullptr;
  const char* values = bytes + BasicSizeOf(TypeOf(object));
  return values[*layout.inline_values_valid] != 0 ? values : nullptr;
}

void ForEachAttribute(const Object* object, LabelVisitor visit) {
  const char* values = AttributeValues(object);
  if (values == nullptr) return;
  const auto* keys = Field<const char*>(TypeOf(object), *py.layout.type_shared_keys);
  if (keys == nullptr) return;
  const char* entries =
      keys + offset::kKeysIndex + (size_t{1} << Field<uint8_t>(keys, offset::kKeysLog2IndexBytes));
  for (size_t i = 0; i < Field<size_t>(keys, offset::kKeysCount); ++i) {
    const char* entry = entries + (size_of::kKeyEntry * i);
    visit(Member(values, *py.layout.values_items + (8 * i)), EdgeKind::kReference,
          [&] { return "." + TextOf(Member(entry, offset::kKeyEntryName), kLongestKey); });
  }
}

// Slots, and the fields that C types declare.
void ForEachMember(const Object* object, LabelVisitor visit) {
  for (const Object* type = TypeOf(object); type != nullptr; type = BaseOf(type)) {
    for (const char* each = Field<const char*>(type, offset::kTypeMembers);
         each != nullptr && Field<const char*>(each, offset::kMemberName) != nullptr;
         each += size_of::kMember) {
      const int sort = Field<int>(each, offset::kMemberType);
      const auto at = Field<uint64_t>(each, offset::kMemberOffset);
      if ((sort != kObjectMember && sort != kRequiredObjectMember) || at + 8 > BasicSizeOf(type))
        continue;
      visit(Member(object, at), EdgeKind::kReference,
            [&] { return std::string(".") + Field<const char*>(each, offset::kMemberName); });
    }
  }
}

void ForEachBuiltinField(const Object* object, LabelVisitor visit) {
  const auto field = [&](size_t at, const char* label, EdgeKind kind = EdgeKind::kReference) {
    visit(Member(object, at), kind, [&] { return std::string(label); });
  };
  const Object* type = TypeOf(object);
  if (Is(object, kExceptionFamily)) {
    field(offset::kExceptionArguments, ".args");
    field(py.layout.exception_traceback, ".__traceback__");
    field(py.layout.exception_context, ".__context__");
    field(py.layout.exception_cause, ".__cause__");
  } else if (type == py.PyTraceBack_Type) {
    field(offset::kTracebackNext, ".tb_next");
    field(offset::kTracebackFrame, ".tb_frame", EdgeKind::kFrame);
  } else if (type == py.PyFunction_Type) {
    field(offset::kFunctionDefaults, ".__defaults__");
    field(offset::kFunctionKeywordDefaults, ".__kwdefaults__");
    field(offset::kFunctionClosure, "", EdgeKind::kClosure);
  } else if (type == py.PyFrame_Type) {
    field(py.layout.frame_object_back, ".f_back");
  } else if (type == py.PyCell_Type) {
    field(offset::kCellContents, "");
  }
}

}  // namespace

std::string NameOfCode(const Object* code) {
  return TextOf(Member(code, py.layout.code_name), kLongestKey);
}

void ForEachVariable(const void* frame,
                     absl::FunctionRef<void(const Object*, const Object*, bool)> visit) {
  const Object* code = CodeOfFrame(frame);
  size_t at = py.layout.frame_variables;
  const auto visit_all = [&](size_t names) {
    for (const Object* name : ItemsOfTuple(Member(code, names))) {
      const auto bits = Field<uint64_t>(frame, std::exchange(at, at + 8));
      const auto* value = reinterpret_cast<const Object*>(bits & ~kBorrowedTag);
      if (value != nullptr && (bits & kReferenceTagBits) != kIntegerTag)
        visit(value, name, (bits & kBorrowedTag) == 0);
    }
  };
  visit_all(py.layout.code_variable_names);
  if (py.layout.code_cell_names) visit_all(*py.layout.code_cell_names);
  if (py.layout.code_free_names) visit_all(*py.layout.code_free_names);
}

void ForEachCell(const Object* function,
                 absl::FunctionRef<void(const Object*, const Object*)> visit) {
  const Object* closure = Member(function, offset::kFunctionClosure);
  if (closure == nullptr) return;
  const std::span cells = ItemsOfTuple(closure);
  const std::span names =
      ItemsOfTuple(Member(Member(function, offset::kFunctionCode),
                          py.layout.code_free_names.value_or(py.layout.code_variable_names)));
  for (size_t i = 0; i < cells.size() && cells.size() <= names.size(); ++i)
    visit(cells[i], names.last(cells.size())[i]);
}

std::string NameOfCodeHolder(const Object* object) {
  if (TypeOf(object) == py.PyFunction_Type)
    return "function " + NameOfCode(Member(object, offset::kFunctionCode)) + "()";
  const void* frame = FrameIn(object);
  if (frame == nullptr) return "";
  return (TypeOf(object) == py.PyFrame_Type ? "frame" : std::string(NameOfType(TypeOf(object)))) +
         " " + NameOfCode(CodeOfFrame(frame)) + "()";
}

void ForEachLabel(const Object* object, LabelVisitor visit) {
  ForEachBuiltinField(object, visit);
  ForEachAttribute(object, visit);
  ForEachMember(object, visit);
  if (Is(object, kDictFamily)) {
    ForEachItem(object, [&](const Object* key, const Object* value) {
      visit(value, EdgeKind::kReference, [&] { return KeyText(key); });
      visit(key, EdgeKind::kKey, [] { return std::string("a key"); });
    });
  } else if (Is(object, kListFamily | kTupleFamily)) {
    const std::span items =
        Is(object, kTupleFamily)
            ? ItemsOfTuple(object)
            : std::span(Field<const Object* const*>(object, offset::kListItems), LengthOf(object));
    for (size_t i = 0; i < items.size(); ++i)
      visit(items[i], EdgeKind::kReference, [&] { return Indexed(i); });
  } else if (const void* frame = FrameIn(object); frame != nullptr) {
    ForEachVariable(frame, [&](const Object* value, const Object* name, bool /*counted*/) {
      visit(value, EdgeKind::kReference, [&] { return "local " + TextOf(name, kLongestKey); });
    });
  }
  visit(TypeOf(object), EdgeKind::kClass, [] { return std::string(".__class__"); });
}

}  // namespace whoholds::hooks::python
