#include "hooks/python/modules.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "recording/installed_paths.h"

namespace whoholds::hooks::python {
namespace {

// The import system sets it before the module's own names, of which there may be thousands.
const Object* FileOfModule(const Object* globals) {
  constexpr int64_t kFirstNames = 12;
  const Object* key = nullptr;
  const Object* value = nullptr;
  for (int64_t at = 0; at < kFirstNames && py.PyDict_Next(globals, &at, &key, &value) != 0;) {
    if (Is(key, kTextFamily) && LengthOf(key) == 8 && RawText(key).first == "__file__")
      return value;
  }
  return nullptr;
}

// The values of sys.modules, and then the globals of each. It reads no name.
std::vector<const Object*> ListModules() {
  std::vector<const Object*> listed;
  const Visitor add = [](const Object* referent, void* list) {
    __builtin_prefetch(referent);
    static_cast<std::vector<const Object*>*>(list)->push_back(referent);
    return 0;
  };
  listed.reserve(2 * LengthOf(py.PyImport_GetModuleDict()));
  Traverse(py.PyImport_GetModuleDict(), add, &listed);
  for (size_t i = 0, count = listed.size(); i < count; ++i) listed.push_back(GlobalsOf(listed[i]));
  return listed;
}

std::string NameOfLastModule() {
  const Object* modules = py.PyImport_GetModuleDict();
  const Object* last = nullptr;
  const Object* value = nullptr;
  auto position = static_cast<int64_t>(SaturatingSub(LengthOf(modules), 1));
  for (const Object* name = nullptr; py.PyDict_Next(modules, &position, &name, &value) != 0;)
    last = name;
  return last != nullptr && Is(last, kTextFamily) ? TextOf(last, Modules::Named::kLongestName) : "";
}

}  // namespace

const Modules& Modules::Now() {
  struct Known {
    Modules modules;
    std::vector<const Object*> listed;
    std::string last_name;
    absl::flat_hash_set<std::pair<const Object*, const Object*>> installed;  // Name and module.
  };
  static Known& known = *new Known;  // Hooks run after every destructor.
  std::vector<const Object*> listed = ListModules();
  // A module that replaces the last one may get both of its addresses.
  std::string last_name = NameOfLastModule();
  if (listed == known.listed && last_name == known.last_name) return known.modules;
  known.last_name = std::move(last_name);
  known.listed = std::move(listed);
  if (known.installed.size() > known.listed.size()) known.installed.clear();

  Modules& modules = known.modules = {};
  modules.addresses = {reinterpret_cast<uint64_t>(py.PyImport_GetModuleDict())};
  ForEachItem(py.PyImport_GetModuleDict(), [&](const Object* name, const Object* module) {
    if (!IsModule(module)) return;
    for (const Object* each : {module, GlobalsOf(module)})
      modules.addresses.push_back(reinterpret_cast<uint64_t>(each));
    if (known.installed.contains({name, module}) || !Is(name, kTextFamily)) return;
    std::string text = TextOf(name, Named::kLongestName);
    if (FileOfModule(GlobalsOf(module)) != nullptr && !IsUsersModule(module, text)) {
      known.installed.insert({name, module});
    } else {
      modules.uninstalled.push_back({module, std::move(text)});
    }
  });
  std::ranges::sort(modules.addresses);
  return modules;
}

bool IsModule(const Object* object) {
  for (const Object* type = TypeOf(object); type != nullptr; type = BaseOf(type)) {
    if (type == py.PyModule_Type) return Member(object, offset::kModuleDict) != nullptr;
  }
  return false;
}

const Object* GlobalsOf(const Object* module) {
  return module != nullptr && IsModule(module) ? Member(module, offset::kModuleDict) : nullptr;
}

bool IsUserFile(const Object* path) {
  if (path == nullptr || !Is(path, kTextFamily)) return false;
  const auto [raw, width] = RawText(path);
  // The embeddable package for Windows has its standard library under relative names.
  if (raw.ends_with(".py") && !recording::IsAbsolutePath(raw) &&
      recording::IsWindowsPath(TheInterpreter()->module.name)) {
    return false;
  }
  return !(width == 1 ? recording::IsInstalledPython(raw)
                      : recording::IsInstalledPython(TextOf(path)));
}

bool IsUsersModule(const Object* module, std::string_view name) {
  if (name == "__main__") return true;
  const Object* file = FileOfModule(GlobalsOf(module));
  // A relative path is what libraries give the modules they make up.
  return IsUserFile(file) && recording::IsAbsolutePath(TextOf(file, 3));
}

}  // namespace whoholds::hooks::python
