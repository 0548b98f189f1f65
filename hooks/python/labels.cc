#include "hooks/python/labels.h"

#include <utility>

#include "recording/secrets/secrets.h"

namespace whoholds::hooks::python {
namespace {

// Reports hold no values, and a longer key or a larger number is more likely one.
constexpr size_t kLongestKey = 64;
constexpr int64_t kLargestKey = 99'999;
constexpr size_t kFreeNames310 = 80;
constexpr size_t kCellNames310 = 88;
constexpr size_t kFunctionCode = 48;
constexpr size_t kFunctionClosure = 72;

std::string Indexed(uint64_t index) { return "[" + std::to_string(index) + "]"; }

std::string KeyText(const Object* key) {
  if (Is(key, kTextFamily) && LengthOf(key) <= kLongestKey) {
    if (const std::string text = TextOf(key); !recording::HoldsSecret(text))
      return "['" + text + "']";
  }
  int overflow = 0;
  const int64_t number = Is(key, kIntFamily) ? py.PyLong_AsLongAndOverflow(key, &overflow) : 0;
  if (Is(key, kIntFamily) && overflow == 0 && number >= -kLargestKey && number <= kLargestKey)
    return "[" + std::to_string(number) + "]";
  const std::string_view type = NameOfType(TypeOf(key));
  return "[<" + std::string(type.substr(type.rfind('.') + 1, kLongestKey)) + ">]";
}

// The frame that a frame object, generator or coroutine keeps, or null.
const void* FrameIn(const Object* object) {
  const Object* type = TypeOf(object);
  if (type == py.PyFrame_Type) return py.minor == 10 ? object : Member(object, 24);
  const bool is_generator =
      type == py.PyGen_Type || type == py.PyCoro_Type || type == py.PyAsyncGen_Type;
  return is_generator && py.minor > 10
             ? reinterpret_cast<const char*>(object) + py.at.generator_frame
             : nullptr;
}

// A finished generator's frame still has its old pointers, but nothing refers through them.
bool IsFinishedGenerator(const Object* object) {
  return TypeOf(object) != py.PyFrame_Type && Field<int8_t>(object, py.at.generator_frame - 5) > 0;
}

// From 3.11 on, an instance keeps its attributes in an array until somebody asks for its __dict__.
const Object* const* AttributeValues(const Object* object) {
  const uint64_t flags = FlagsOf(TypeOf(object));
  const auto* bytes = reinterpret_cast<const char*>(object);
  if (py.minor == 10 || (flags & kManagedDict) == 0) return nullptr;
  if (py.minor == 11) return Field<const Object* const*>(bytes - 32, 0);
  if (py.minor == 12) {
    const auto tagged = Field<uint64_t>(bytes - 24, 0);
    return (tagged & 1) != 0 ? reinterpret_cast<const Object* const*>(tagged + 1) : nullptr;
  }
  const char* values = bytes + BasicSizeOf(TypeOf(object));
  const bool valid = (flags & kInlineValues) != 0 && values[3] != 0;
  return valid ? reinterpret_cast<const Object* const*>(values + 8) : nullptr;
}

void ForEachAttribute(const Object* object, LabelVisitor visit) {
  const Object* const* values = AttributeValues(object);
  if (values == nullptr) return;
  const auto* keys = Field<const char*>(TypeOf(object), py.at.type_shared_keys);
  if (keys == nullptr) return;
  const char* entries = keys + 32 + (size_t{1} << Field<uint8_t>(keys, 9));
  for (size_t i = 0; i < Field<size_t>(keys, 24); ++i) {
    visit(values[i], EdgeKind::kReference,
          [&] { return "." + TextOf(Member(entries, 16 * i), kLongestKey); });
  }
}

// Slots, and the fields that C types declare.
void ForEachMember(const Object* object, LabelVisitor visit) {
  constexpr size_t kMemberSize = 40;
  constexpr int kObject = 6;
  constexpr int kRequiredObject = 16;
  for (const Object* type = TypeOf(object); type != nullptr; type = BaseOf(type)) {
    for (const char* each = Field<const char*>(type, 240);
         each != nullptr && Field<const char*>(each, 0) != nullptr; each += kMemberSize) {
      const int sort = Field<int>(each, 8);
      const auto offset = Field<uint64_t>(each, 16);
      if ((sort != kObject && sort != kRequiredObject) || offset + 8 > BasicSizeOf(type)) continue;
      visit(Member(object, offset), EdgeKind::kReference,
            [&] { return std::string(".") + Field<const char*>(each, 0); });
    }
  }
}

void ForEachBuiltinField(const Object* object, LabelVisitor visit) {
  const auto field = [&](size_t offset, const char* label, EdgeKind kind = EdgeKind::kReference) {
    visit(Member(object, offset), kind, [&] { return std::string(label); });
  };
  const Object* type = TypeOf(object);
  if (Is(object, kExceptionFamily)) {
    const size_t traceback = py.minor == 10 ? 32 : 40;
    field(24, ".args");
    field(traceback, ".__traceback__");
    field(traceback + 8, ".__context__");
    field(traceback + 16, ".__cause__");
  } else if (type == py.PyTraceBack_Type) {
    field(16, ".tb_next");
    field(24, ".tb_frame", EdgeKind::kFrame);
  } else if (type == py.PyFunction_Type) {
    field(56, ".__defaults__");
    field(64, ".__kwdefaults__");
    field(kFunctionClosure, "", EdgeKind::kClosure);
  } else if (type == py.PyFrame_Type) {
    field(py.minor == 10 ? 24 : 16, ".f_back");
  } else if (type == py.PyCell_Type) {
    field(16, "");
  }
}

}  // namespace

const Object* CodeOfFrame(const void* frame) {
  return reinterpret_cast<const Object*>(Field<uint64_t>(frame, py.frames.frame_code) &
                                         ~uint64_t{7});
}

std::string NameOfCode(const Object* code) {
  return TextOf(Member(code, py.frames.code_file + 8), kLongestKey);
}

void ForEachVariable(const void* frame,
                     absl::FunctionRef<void(const Object*, const Object*, bool)> visit) {
  const Object* code = CodeOfFrame(frame);
  size_t offset = py.at.frame_variables;
  const auto visit_all = [&](size_t names) {
    for (const Object* name : ItemsOfTuple(Member(code, names))) {
      // In 3.14 the lowest bit marks a borrowed reference, and both low bits a small integer.
      const auto bits = Field<uint64_t>(frame, std::exchange(offset, offset + 8));
      if (bits > 1 && (bits & 3) != 3)
        visit(reinterpret_cast<const Object*>(bits & ~uint64_t{1}), name, (bits & 1) == 0);
    }
  };
  visit_all(py.at.code_names);
  if (py.minor > 10) return;
  visit_all(kCellNames310);
  visit_all(kFreeNames310);
}

void ForEachCell(const Object* function,
                 absl::FunctionRef<void(const Object*, const Object*)> visit) {
  const Object* closure = Member(function, kFunctionClosure);
  if (closure == nullptr) return;
  const std::span cells = ItemsOfTuple(closure);
  const std::span names = ItemsOfTuple(
      Member(Member(function, kFunctionCode), py.minor == 10 ? kFreeNames310 : py.at.code_names));
  for (size_t i = 0; i < cells.size() && cells.size() <= names.size(); ++i)
    visit(cells[i], names.last(cells.size())[i]);
}

std::string NameOfCodeHolder(const Object* object) {
  if (TypeOf(object) == py.PyFunction_Type)
    return "function " + NameOfCode(Member(object, kFunctionCode)) + "()";
  const void* frame = FrameIn(object);
  if (frame == nullptr || (py.minor > 10 && IsFinishedGenerator(object))) return "";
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
            : std::span(Field<const Object* const*>(object, 24), LengthOf(object));
    for (size_t i = 0; i < items.size(); ++i)
      visit(items[i], EdgeKind::kReference, [&] { return Indexed(i); });
  } else if (const void* frame = FrameIn(object);
             frame != nullptr && (py.minor == 10 || !IsFinishedGenerator(object))) {
    ForEachVariable(frame, [&](const Object* value, const Object* name, bool /*counted*/) {
      visit(value, EdgeKind::kReference, [&] { return "local " + TextOf(name, kLongestKey); });
    });
  }
  visit(TypeOf(object), EdgeKind::kClass, [] { return std::string(".__class__"); });
}

}  // namespace whoholds::hooks::python
