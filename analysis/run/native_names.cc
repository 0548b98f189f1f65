#include "analysis/run/native_names.h"

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "analysis/run/paths.h"
#include "analysis/run/user_code.h"
#include "recording/format/native_format.h"

namespace whoholds::analysis {
namespace {

using recording::NameKind;

constexpr size_t kLongestName = 80;

std::string Demangle(const std::string& name) {
  return absl::StrReplaceAll(DemangleName(name),
                             {{"(anonymous namespace)::", ""}, {"[abi:cxx11]", ""}});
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

std::string DescribeGlobal(ModuleData& data, const std::string& path, uint64_t address) {
  constexpr uint64_t kLargestHandle = 64;  // Where in a container its pointer lies says nothing.
  const std::optional<ModuleData::Global> global = data.GlobalAt(address);
  if (!global) return absl::StrCat("a global in ", std::string(BaseName(path)));
  const std::string name =
      global->symbol.starts_with("_Z") ? Demangle(global->symbol) : global->symbol;
  return absl::StrCat("global ", Shorten(name.substr(0, name.find_first_of(".@"))),
                      global->range.size() > kLargestHandle
                          ? absl::StrCat("[+", address - global->range.begin, "]")
                          : "",
                      IsLibraryModule(path) ? " in " + std::string(BaseName(path)) : "");
}

}  // namespace

NativeNames::NativeNames() = default;
NativeNames::~NativeNames() = default;

ModuleData& NativeNames::DataOf(const recording::Module& module) {
  std::unique_ptr<ModuleData>& data =
      modules_[{module.path, module.file_size, module.file_modified}];
  if (!data) data = ModuleData::Open(module);
  return *data;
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
      return DescribeGlobal(DataOf(module), module.path, number);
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
      const std::string member = DataOf(module).MemberOf(type, number);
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
