#include "analysis/run/module_data.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <cstdlib>
#include <map>
#include <utility>

#include "absl/strings/str_replace.h"
#include "analysis/run/symbolizer.h"
#include "analysis/run/user_code.h"

namespace whoholds::analysis {
namespace {

constexpr int kMostDepth = 16;

std::optional<Dwarf_Die> TypeOf(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr_integrate(&die, DW_AT_type, &attribute), &type) == nullptr ||
      dwarf_peel_type(&type, &type) != 0) {
    return std::nullopt;
  }
  return type;
}

// The last member that begins at or before the offset, looked for in base classes too.
std::string MemberAt(Dwarf_Die type, uint64_t offset, int depth = 0) {
  std::optional<Dwarf_Die> best;
  Dwarf_Word best_at = 0;
  Dwarf_Die child;
  for (int end = dwarf_child(&type, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    Dwarf_Attribute attribute;
    Dwarf_Word at = 0;
    if (dwarf_formudata(dwarf_attr(&child, DW_AT_data_member_location, &attribute), &at) == 0 &&
        at <= offset && at >= best_at) {
      best = child;
      best_at = at;
    }
  }
  if (!best) return "";
  if (dwarf_tag(&*best) != DW_TAG_inheritance) {
    const char* name = dwarf_diename(&*best);
    return name != nullptr ? name : "";
  }
  const auto base = TypeOf(*best);
  return base && depth < kMostDepth ? MemberAt(*base, offset - best_at, depth + 1) : "";
}

class DwarfData final : public ModuleData {
 public:
  explicit DwarfData(const recording::Module& module) : path_(module.path) {
    // libdw would otherwise ask servers on the network for debug information.
    unsetenv("DEBUGINFOD_URLS");
    static constexpr Dwfl_Callbacks kCallbacks = {.find_elf = dwfl_build_id_find_elf,
                                                  .find_debuginfo = dwfl_standard_find_debuginfo,
                                                  .section_address = dwfl_offline_section_address,
                                                  .debuginfo_path = nullptr};
    if (!IsUnchanged(module)) return;
    session_.reset(dwfl_begin(&kCallbacks));
    module_ = dwfl_report_elf(session_.get(), "", path_.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  std::optional<Global> GlobalAt(uint64_t address) override {
    if (!std::exchange(has_globals_, true)) IndexGlobals();
    const auto found = globals_.upper_bound(address);
    if (found == globals_.end() || address < found->second.first) return std::nullopt;
    return Global{{found->second.first, found->first}, found->second.second};
  }

  std::string MemberOf(const std::string& type, uint64_t offset) override {
    if (!std::exchange(has_types_, true) && !IsLibraryModule(path_)) IndexTypes();
    // Debug information has no function in a local class's name, and spaces of its own.
    const size_t local = type.rfind(")::");
    const auto found = types_.find(absl::StrReplaceAll(
        local == std::string::npos ? type : type.substr(local + 3), {{" ", ""}}));
    return found != types_.end() ? MemberAt(found->second, offset) : "";
  }

 private:
  void IndexGlobals() {
    const int count = module_ != nullptr ? dwfl_module_getsymtab(module_) : 0;
    for (int i = 1; i < count; ++i) {
      GElf_Sym symbol;
      GElf_Addr address = 0;
      const char* name =
          dwfl_module_getsym_info(module_, i, &symbol, &address, nullptr, nullptr, nullptr);
      if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_size > 0)
        globals_[address + symbol.st_size] = {address, name};
    }
  }

  void IndexTypes() {
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr;
         module_ != nullptr && (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      IndexTypesIn(*unit, "", 0);
    }
  }

  void IndexTypesIn(Dwarf_Die scope, const std::string& prefix, int depth) {
    Dwarf_Die child;
    for (int end = dwarf_child(&scope, &child); end == 0 && depth < kMostDepth;
         end = dwarf_siblingof(&child, &child)) {
      const int tag = dwarf_tag(&child);
      const bool is_type = tag == DW_TAG_structure_type || tag == DW_TAG_class_type;
      if (tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block)
        IndexTypesIn(child, "", depth + 1);
      if (!is_type && tag != DW_TAG_namespace) continue;
      const char* own = dwarf_diename(&child);
      const std::string name = prefix + absl::StrReplaceAll(own != nullptr ? own : "", {{" ", ""}});
      if (name == "std" || name == "__gnu_cxx") continue;
      if (is_type && dwarf_hasattr(&child, DW_AT_declaration) == 0) types_.emplace(name, child);
      IndexTypesIn(child, own != nullptr ? name + "::" : prefix, depth + 1);
    }
  }

  std::string path_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  bool has_globals_ = false;
  bool has_types_ = false;
  std::map<uint64_t, std::pair<uint64_t, const char*>> globals_;  // By their ends.
  std::map<std::string, Dwarf_Die> types_;
};

}  // namespace

std::string DemangleName(const std::string& name) {
  char* plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
  std::string text = plain != nullptr ? plain : name;
  std::free(plain);  // NOLINT(*-no-malloc)
  return text;
}

std::unique_ptr<ModuleData> ModuleData::Open(const recording::Module& module) {
  return std::make_unique<DwarfData>(module);
}

}  // namespace whoholds::analysis
