#include "analysis/native_names.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "analysis/user_code.h"
#include "recording/native_format.h"

namespace whoholds::analysis {
namespace {

using recording::NameKind;

constexpr size_t kLongestName = 80;
constexpr int kMostDepth = 16;

std::string BaseName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

std::string Demangle(const std::string& name) {
  char* plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr);
  const std::string text = plain != nullptr ? plain : name;
  std::free(plain);  // NOLINT(*-no-malloc)
  return absl::StrReplaceAll(text, {{"(anonymous namespace)::", ""}, {"[abi:cxx11]", ""}});
}

// Up to the first of the characters that lies outside all brackets.
std::string_view Before(std::string_view text, std::string_view ends) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && ends.find(text[i]) != std::string_view::npos) return text.substr(0, i);
    depth += text[i] == '<' || text[i] == '(' ? 1 : text[i] == '>' || text[i] == ')' ? -1 : 0;
  }
  return text;
}

// For a shared_ptr's control block, the type that it manages.
std::string TypeName(const std::string& mangled) {
  const std::string full = Demangle(mangled);
  std::string_view name = full;
  if (name.starts_with("std::_Sp_counted_") || name.starts_with("std::__1::__shared_ptr_") ||
      name.starts_with("boost::detail::sp_counted_impl")) {
    name = Before(name.substr(name.find('<') + 1), ",>");
    if (name.ends_with('*')) name.remove_suffix(1);
    if (name.ends_with(" const")) name.remove_suffix(6);
  }
  return std::string(name);
}

std::string Shorten(const std::string& type) {
  return type.size() <= kLongestName ? type : absl::StrCat(std::string(Before(type, "<")), "<...>");
}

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

}  // namespace

class NativeNames::Image {
 public:
  explicit Image(const recording::Module& module) : path_(module.path) {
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

  std::string GlobalAt(uint64_t address) {
    constexpr uint64_t kLargestHandle = 64;  // Where in a container its pointer lies says nothing.
    if (!std::exchange(has_globals_, true)) IndexGlobals();
    const auto found = globals_.upper_bound(address);
    const std::string where = IsLibraryModule(path_) ? " in " + BaseName(path_) : "";
    if (found == globals_.end() || address < found->second.first)
      return absl::StrCat("a global in ", BaseName(path_));
    const auto [begin, symbol] = found->second;
    const std::string name = std::string_view(symbol).starts_with("_Z") ? Demangle(symbol) : symbol;
    return absl::StrCat(
        "global ", Shorten(name.substr(0, name.find_first_of(".@"))),
        found->first - begin > kLargestHandle ? absl::StrCat("[+", address - begin, "]") : "",
        where);
  }

  std::string MemberOf(const std::string& type, uint64_t offset) {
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

NativeNames::NativeNames() = default;
NativeNames::~NativeNames() = default;

NativeNames::Image& NativeNames::ImageOf(const recording::Module& module) {
  std::unique_ptr<Image>& image = images_[{module.path, module.file_size, module.file_modified}];
  if (!image) image = std::make_unique<Image>(module);
  return *image;
}

std::string NativeNames::Answer(const std::string& text) {
  if (!text.starts_with(recording::kNameMark)) return text;
  const std::vector<std::string> fields = absl::StrSplit(text, recording::kNameMark);
  recording::Module module;
  uint64_t number = 0;
  if (fields.size() != 7 || fields[1].size() != 1 ||
      !absl::SimpleAtoi(fields[3], &module.file_size) ||
      !absl::SimpleAtoi(fields[4], &module.file_modified) ||
      !absl::SimpleAtoi(fields[5], &number)) {
    return "?";
  }
  module.path = fields[2];
  switch (static_cast<NameKind>(fields[1][0])) {
    case NameKind::kGlobal:
      return ImageOf(module).GlobalAt(number);
    case NameKind::kFrame: {
      // Inlined calls share their caller's frame.
      const std::string function =
          absl::StrReplaceAll(symbolizer_.Resolve(module, number, false).back().function,
                              {{"(anonymous namespace)::", ""}, {"[abi:cxx11]", ""}});
      return absl::StrCat(fields[6], "stack of ", Shorten(std::string(Before(function, "("))),
                          "()");
    }
    case NameKind::kType:
      return Shorten(TypeName(fields[6]));
    case NameKind::kField: {
      const std::string type = TypeName(fields[6]);
      const std::string member = ImageOf(module).MemberOf(type, number);
      return Shorten(type) + (member.empty() ? absl::StrCat("[+", number, "]") : "." + member);
    }
  }
  return "?";
}

void NameNativeHolders(recording::Recording& recording) {
  NativeNames names;
  for (recording::Snapshot& snapshot : recording.snapshots) {
    for (std::string& text : snapshot.texts) {
      if (text.starts_with(recording::kNameMark)) text = names.Answer(text);
    }
  }
}

}  // namespace whoholds::analysis
