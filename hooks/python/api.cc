#include "hooks/python/api.h"

#include <array>

namespace whoholds::hooks::python {
namespace {

constexpr int kFirstMinor = 10;
// clang-format off
constexpr std::array<ObjectLayout, 5> kLayouts = {{
    // code  frame        gen  type  thread               tuple  collector
    {72,     352, 56, 48, 0,   872,  144, 152, 176, 240,  24,    80, 176},
    {96,     72,  24, 8,  80,  872,  120, 128, 152, 224,  24,    80, 176},
    {96,     72,  40, 24, 72,  880,  104, 112, 136, 208,  24,    80, 176},
    {96,     72,  40, 24, 72,  880,  120, 128, 152, 208,  24,    80, 176},
    {96,     80,  40, 24, 72,  880,  120, 128, 152, 208,  32,    72, 168},
}};
// clang-format on

}  // namespace

bool LoadApi(const Interpreter& interpreter) {
  bool complete = true;
#define WHOHOLDS_FIND(name, ...)                                                                  \
  py.name = reinterpret_cast<decltype(py.name)>(platform::FindExport(interpreter.module, #name)); \
  complete = complete && py.name != nullptr;
  WHOHOLDS_PYTHON_SYMBOLS(WHOHOLDS_FIND)
#undef WHOHOLDS_FIND
  py.minor = interpreter.layout.minor;
  py.frames = interpreter.layout;
  py.at = kLayouts[py.minor - kFirstMinor];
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

bool IsCollectable(const Object* object) {
  if (!Is(object, kCollectable)) return false;
  const auto test = Field<int (*)(const Object*)>(TypeOf(object), 328);
  return test == nullptr || test(object) != 0;
}

}  // namespace whoholds::hooks::python
