#include "hooks/python/api.h"

#include <cstddef>

namespace whoholds::hooks::python {
namespace {

// On Windows the functions that make built-in modules are not exported, but their table is.
void* AddressOfExport(const platform::Module& module, const char* symbol) {
  struct BuiltIn {
    const char* name;
    void* make;
  };
  static_assert(sizeof(BuiltIn) == size_of::kBuiltinModule &&
                offsetof(BuiltIn, make) == offset::kBuiltinModuleMake);
  constexpr std::string_view kPrefix = "PyInit_";
  void* exported = platform::FindExport(module, symbol);
  if (exported != nullptr || !std::string_view(symbol).starts_with(kPrefix)) return exported;
  const void* table = platform::FindExport(module, "PyImport_Inittab");
  for (const auto* each = table != nullptr ? Field<const BuiltIn*>(table, 0) : nullptr;
       each != nullptr && each->name != nullptr; ++each) {
    if (std::string_view(each->name) == symbol + kPrefix.size()) return each->make;
  }
  return nullptr;
}

}  // namespace

bool LoadApi(const Interpreter& interpreter) {
  bool complete = true;
#define WHOHOLDS_FIND(name, ...)                                                             \
  py.name = reinterpret_cast<decltype(py.name)>(AddressOfExport(interpreter.module, #name)); \
  complete = complete && py.name != nullptr;
  WHOHOLDS_PYTHON_SYMBOLS(WHOHOLDS_FIND)
#undef WHOHOLDS_FIND
  py.layout = interpreter.layout;
  return complete;
}

const Object* ItemNamed(const Object* dict, std::string_view name) {
  if (dict == nullptr || !Is(dict, kDictFamily)) return nullptr;
  const Object* key = nullptr;
  const Object* value = nullptr;
  for (int64_t position = 0; py.PyDict_Next(dict, &position, &key, &value) != 0;) {
    if (Is(key, kTextFamily) && RawText(key).first == name) return value;
  }
  return nullptr;
}

}  // namespace whoholds::hooks::python
