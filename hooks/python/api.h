// The parts of CPython that snapshots need: a few functions, and readers of common fields.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "hooks/python/interpreter.h"

namespace whoholds::hooks::python {

// clang-format off
#define WHOHOLDS_PYTHON_SYMBOLS(X) \
  X(Py_IncRef, void (*)(const Object*)) \
  X(Py_DecRef, void (*)(const Object*)) \
  X(Py_AddPendingCall, int (*)(int (*)(void*), void*)) \
  X(PyErr_Clear, void (*)()) \
  X(PyErr_Occurred, const Object* (*)()) \
  X(PyGC_Disable, int (*)()) \
  X(PyGC_Enable, int (*)()) \
  X(PyCMethod_New, Object* (*)(const void*, const Object*, const Object*, const Object*)) \
  X(PyWeakref_NewRef, Object* (*)(const Object*, const Object*)) \
  X(PyTuple_Pack, Object* (*)(int64_t, ...)) \
  X(PyDict_Next, int (*)(const Object*, int64_t*, const Object**, const Object**)) \
  X(PyLong_AsLongAndOverflow, Long (*)(const Object*, int*)) \
  X(PyGILState_Check, int (*)()) \
  X(PyGILState_Ensure, int (*)()) \
  X(PyGILState_Release, void (*)(int)) \
  X(PyImport_GetModuleDict, const Object* (*)()) \
  X(PyInterpreterState_Main, const void* (*)()) \
  X(PyInterpreterState_Head, const void* (*)()) \
  X(PyInterpreterState_ThreadHead, const void* (*)(const void*)) \
  X(PyThreadState_Next, const void* (*)(const void*)) \
  X(PyInit_atexit, const Object* (*)()) \
  X(_Py_NoneStruct, const Object*) \
  X(PyType_Type, const Object*) \
  X(PyDict_Type, const Object*) \
  X(PyModule_Type, const Object*) \
  X(PyFunction_Type, const Object*) \
  X(PyCell_Type, const Object*) \
  X(PyFrame_Type, const Object*) \
  X(PyTraceBack_Type, const Object*) \
  X(PyGen_Type, const Object*) \
  X(PyCoro_Type, const Object*) \
  X(PyAsyncGen_Type, const Object*)
// clang-format on

struct Api {
  // NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses)
#define WHOHOLDS_DECLARE(name, ...) std::type_identity_t<__VA_ARGS__> name = nullptr;
  WHOHOLDS_PYTHON_SYMBOLS(WHOHOLDS_DECLARE)
#undef WHOHOLDS_DECLARE
  // NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses)
  Layout layout{};
};

[[gnu::visibility("hidden")]] inline constinit Api py;

// Fills `py`. False if the interpreter lacks something.
bool LoadApi(const Interpreter& interpreter);

inline const Object* Member(const void* base, size_t offset) {
  return Field<const Object*>(base, offset);
}
inline uint64_t FlagsOf(const Object* type) { return Field<uint32_t>(type, offset::kTypeFlags); }
inline bool Is(const Object* object, uint64_t family) {
  return (FlagsOf(TypeOf(object)) & family) != 0;
}
inline const Object* BaseOf(const Object* type) { return Member(type, offset::kTypeBase); }
inline std::string_view NameOfType(const Object* type) {
  return Field<const char*>(type, offset::kTypeName);
}
inline uint64_t BasicSizeOf(const Object* type) {
  return Field<uint64_t>(type, offset::kTypeBasicSize);
}
inline uint64_t ReferenceCount(const Object* object) {
  return Field<uint32_t>(object, offset::kObjectReferences);
}

inline std::span<const Object* const> ItemsOfTuple(const Object* tuple) {
  return {reinterpret_cast<const Object* const*>(reinterpret_cast<const char*>(tuple) +
                                                 py.layout.tuple_items),
          LengthOf(tuple)};
}

template <typename Visit>
void ForEachItem(const Object* dict, Visit visit) {
  const Object* key = nullptr;
  const Object* value = nullptr;
  for (int64_t position = 0; py.PyDict_Next(dict, &position, &key, &value) != 0;) visit(key, value);
}

// By comparing characters, so that no key's __eq__ runs. Null if there is none.
const Object* ItemNamed(const Object* dict, std::string_view name);

// The collector's header, which lies just before an object.
struct Link {
  uint64_t next;
  uint64_t previous;

  const Link* Next() const { return reinterpret_cast<const Link*>(next & ~kLinkFlagBits); }
  const Link* Previous() const { return reinterpret_cast<const Link*>(previous & ~kLinkFlagBits); }
  const Object* object() const { return reinterpret_cast<const Object*>(this + 1); }
  static const Link* Of(const Object* object) { return reinterpret_cast<const Link*>(object) - 1; }
};
static_assert(sizeof(Link) == size_of::kLink && offsetof(Link, previous) == offset::kLinkPrevious);

// Whether the object has such a header, and so can be traversed.
inline bool IsCollectable(const Object* object) {
  if (!Is(object, kCollectable)) return false;
  const auto test = Field<int (*)(const Object*)>(TypeOf(object), offset::kTypeIsCollectable);
  return test == nullptr || test(object) != 0;
}

// tp_traverse, which stops at the first visit that returns nonzero, and returns that.
using Visitor = int (*)(const Object* referent, void* argument);
inline int Traverse(const Object* object, Visitor visit, void* argument) {
  const auto traverse =
      Field<int (*)(const Object*, Visitor, void*)>(TypeOf(object), offset::kTypeTraverse);
  return traverse != nullptr ? traverse(object, visit, argument) : 0;
}

}  // namespace whoholds::hooks::python
