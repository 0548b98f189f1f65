#include "analysis/run/symbolizer.h"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "recording/known_libraries.h"

namespace whoholds::analysis {
namespace {

constexpr size_t kLongestName = 300;
constexpr uint64_t kBucket = 32 * kKiB;
constexpr uint64_t kLargestFunction = 64 * kMiB;

struct Free {
  void operator()(void* block) const { std::free(block); }  // NOLINT(*-no-malloc)
};

std::string Demangle(const char* name) {
  const std::unique_ptr<char, Free> plain(std::string_view(name).starts_with("_Z")
                                              ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr)
                                              : nullptr);
  return std::string(plain ? plain.get() : name).substr(0, kLongestName);
}

std::string NameOf(Dwarf_Die& function) {
  Dwarf_Attribute attribute;
  for (const int kind : {DW_AT_linkage_name, DW_AT_name}) {
    const char* name = dwarf_formstring(dwarf_attr_integrate(&function, kind, &attribute));
    if (name != nullptr) return Demangle(name);
  }
  return "";
}

Dwarf_Word NumberOf(Dwarf_Die& die, int kind) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&die, kind, &attribute), &number);
  return number;
}

std::string SourcePath(Dwarf_Die& unit, const char* file) {
  if (file == nullptr) return "";
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  return (std::filesystem::path(folder != nullptr ? folder : "") / file).lexically_normal();
}

// The child of `parent` whose code holds the address. Clang puts functions inside their namespaces,
// which have no addresses of their own.
std::optional<Dwarf_Die> ScopeIn(Dwarf_Die parent, Dwarf_Addr address) {
  Dwarf_Die scope;
  for (int status = dwarf_child(&parent, &scope); status == 0;
       status = dwarf_siblingof(&scope, &scope)) {
    if (dwarf_haspc(&scope, address) > 0) return scope;
    if (dwarf_tag(&scope) != DW_TAG_namespace) continue;
    if (const std::optional<Dwarf_Die> inner = ScopeIn(scope, address)) return inner;
  }
  return std::nullopt;
}

// The inlined calls that an address is in, innermost first. This enters only scopes that hold the
// address, while dwarf_getscopes and dwarf_getscopes_die each search the whole unit.
std::vector<Dwarf_Die> InlinedCallsAt(Dwarf_Die& unit, Dwarf_Addr address) {
  std::vector<Dwarf_Die> calls;
  for (auto scope = ScopeIn(unit, address); scope; scope = ScopeIn(*scope, address)) {
    if (dwarf_tag(&*scope) == DW_TAG_subprogram) calls.clear();
    if (dwarf_tag(&*scope) == DW_TAG_inlined_subroutine) calls.push_back(*scope);
  }
  std::ranges::reverse(calls);
  return calls;
}

// Every stack ends in the C library. Unpacking its debug file would take most of a small report's
// time, for frames that explain nothing.
int FindDebugFile(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base,
                  const char* path, const char* link, GElf_Word checksum, char** found) {
  if (path != nullptr && known::LibraryIs(path, known::kRuntime)) return -1;
  // The standard way ends by loading a client for the network, with dozens of libraries.
  const auto find = link != nullptr ? dwfl_standard_find_debuginfo : dwfl_build_id_find_debuginfo;
  return find(module, data, name, base, path, link, checksum, found);
}

}  // namespace

bool IsUnchanged(const recording::Module& module) {
  struct stat info{};
  return stat(module.path.c_str(), &info) == 0 && S_ISREG(info.st_mode) &&
         static_cast<uint64_t>(info.st_size) == module.file_size &&
         (info.st_mtim.tv_sec * uint64_t{1'000'000'000}) + info.st_mtim.tv_nsec ==
             module.file_modified;
}

class Symbolizer::Image {
 public:
  explicit Image(const recording::Module& module) : path_(module.path) {
    // libdw would otherwise ask servers on the network for debug information.
    unsetenv("DEBUGINFOD_URLS");
    static constexpr Dwfl_Callbacks kCallbacks = {.find_elf = dwfl_build_id_find_elf,
                                                  .find_debuginfo = FindDebugFile,
                                                  .section_address = dwfl_offline_section_address,
                                                  .debuginfo_path = nullptr};
    if (!IsUnchanged(module)) return;
    session_.reset(dwfl_begin(&kCallbacks));
    module_ = dwfl_report_elf(session_.get(), "", path_.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    if (module_ != nullptr) IndexSymbols();
  }

  const std::vector<Frame>& Resolve(uint64_t address, bool with_lines) {
    std::vector<Frame>& frames = frames_[{address, with_lines}];
    if (!frames.empty()) return frames;
    frames.push_back({.module = path_});
    if (module_ != nullptr && with_lines) AddLines(address - 1, frames);
    frames.back().function = FunctionAt(address - 1);
    return frames;
  }

 private:
  struct Function {
    Range range;
    const char* name = nullptr;
  };

  // The functions that overlap a bucket form a chain.
  struct Link {
    int symbol = 0;
    uint32_t previous = 0;
  };

  // The range is empty if the symbol is no function.
  Function FunctionOf(int index) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* name =
        dwfl_module_getsym_info(module_, index, &symbol, &address, nullptr, nullptr, nullptr);
    if (name == nullptr || GELF_ST_TYPE(symbol.st_info) != STT_FUNC) return {};
    return {Range::Of(address, std::min<uint64_t>(symbol.st_size, kLargestFunction)), name};
  }

  // libdw's own look-up is linear, and torch has hundreds of thousands of symbols. Few are asked
  // for, so sorting or copying them all would not pay either.
  void IndexSymbols() {
    const int count = dwfl_module_getsymtab(module_);
    links_.reserve(std::max(count, 0));
    for (int i = 1; i < count; ++i) {
      const Range range = FunctionOf(i).range;
      for (uint64_t at = RoundDown(range.begin, kBucket); at < range.end; at += kBucket) {
        const auto link = static_cast<uint32_t>(links_.size());
        links_.push_back({i, std::exchange(last_links_[at], link)});
      }
    }
  }

  // Of several names for one function, the first in the symbol table.
  std::string FunctionAt(uint64_t address) {
    const char* name = nullptr;
    for (uint32_t link = last_links_[RoundDown(address, kBucket)]; link != 0;
         link = links_[link].previous) {
      const Function function = FunctionOf(links_[link].symbol);
      if (function.range.Contains(address)) name = function.name;
    }
    return name != nullptr ? Demangle(name) : absl::StrCat("0x", absl::Hex(address));
  }

  // Clang leaves out the table of units by address.
  Dwarf_Die* UnitAt(uint64_t address, Dwarf_Addr& bias) {
    Dwarf_Die* unit = dwfl_module_addrdie(module_, address, &bias);
    if (unit != nullptr && dwarf_haspc(unit, address - bias) > 0) return unit;
    for (unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, address - bias) > 0) break;
    }
    return unit;
  }

  void AddLines(uint64_t address, std::vector<Frame>& frames) {
    Dwarf_Addr bias = 0;
    Dwarf_Die* unit = UnitAt(address, bias);
    Dwarf_Line* line = unit != nullptr ? dwarf_getsrc_die(unit, address - bias) : nullptr;
    if (line == nullptr) return;
    frames.back().file = SourcePath(*unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &frames.back().line);

    Dwarf_Files* files = nullptr;
    if (dwarf_getsrcfiles(unit, &files, nullptr) != 0) return;
    for (Dwarf_Die& scope : InlinedCallsAt(*unit, address - bias)) {
      frames.back().function = NameOf(scope);
      frames.back().inlined = true;
      const char* file = dwarf_filesrc(files, NumberOf(scope, DW_AT_call_file), nullptr, nullptr);
      frames.push_back({.file = SourcePath(*unit, file),
                        .line = static_cast<int>(NumberOf(scope, DW_AT_call_line)),
                        .module = path_});
    }
  }

  std::string path_;
  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{nullptr, dwfl_end};
  Dwfl_Module* module_ = nullptr;
  std::vector<Link> links_{Link{}};                     // The first stands for the end of a chain.
  absl::flat_hash_map<uint64_t, uint32_t> last_links_;  // By bucket of addresses.
  std::map<std::pair<uint64_t, bool>, std::vector<Frame>> frames_;
};

Symbolizer::Symbolizer() = default;
Symbolizer::~Symbolizer() = default;

const std::vector<Frame>& Symbolizer::Resolve(const recording::Module& module, uint64_t address,
                                              bool with_lines) {
  std::unique_ptr<Image>& image = images_[{module.path, module.file_size, module.file_modified}];
  if (!image) image = std::make_unique<Image>(module);
  return image->Resolve(address, with_lines);
}

}  // namespace whoholds::analysis
