#include "platform/regions.h"

#include "platform/kernel_files.h"
#include "platform/memory.h"
#include "platform/system_text.h"
#include "platform/windows/mapped_files.h"
#include "platform/windows/own_pages.h"
#include "platform/windows/paths.h"

namespace whoholds::platform {
namespace {

// Another thread may be changing them, so this reads a copy, a page at a time.
std::vector<std::string> VariablesUpTo(size_t length) {
  constexpr size_t kMostLetters = 512 * kKiB;
  std::wstring block;
  size_t end = std::wstring::npos;
  for (auto at = nt::FieldAt<uint64_t>(nt::ProcessParameters(), 0x80);
       end == std::wstring::npos && block.size() < kMostLetters;) {
    const Range piece{at, RoundUp(at + 1, PageSize())};
    const size_t before = block.size();
    block.resize(before + (piece.size() / sizeof(wchar_t)));
    if (!ReadMemory(piece, &block[before])) break;
    end = block.find(std::wstring_view(L"\0\0", 2), SaturatingSub(before, 1));
    at = piece.end;
  }
  std::vector<std::string> variables;
  for (size_t at = 0; at < block.size() && block[at] != 0;) {
    const std::wstring_view variable(&block[at]);
    variables.push_back(ToUtf8(variable.substr(0, length)));
    at += variable.size() + 1;
  }
  return variables;
}

}  // namespace

std::vector<Region> ListRegions() {
  constexpr DWORD kCopying = PAGE_WRITECOPY | PAGE_EXECUTE_WRITECOPY;
  constexpr DWORD kWriting = PAGE_READWRITE | PAGE_EXECUTE_READWRITE | kCopying;
  std::vector<Region> regions;
  uint64_t at = 0;
  for (auto info = nt::RegionAt(at); info.RegionSize != 0;
       info = nt::RegionAt(at += info.RegionSize)) {
    if (info.State != MEM_COMMIT || IsOwnAddress(at)) continue;
    Region region{.range = Range::Of(at, info.RegionSize),
                  .readable = (info.Protect & (PAGE_NOACCESS | PAGE_GUARD)) == 0,
                  .writable = (info.Protect & kWriting) != 0,
                  .shared = info.Type == MEM_MAPPED && (info.AllocationProtect & kCopying) == 0};
    if (info.Type != MEM_PRIVATE) {
      // The system tells neither a view's place in its file nor, cheaply, which file that is.
      region.inode = reinterpret_cast<uint64_t>(info.AllocationBase);
      region.offset = at - region.inode;
      const bool continues = !regions.empty() && regions.back().inode == region.inode;
      region.name = continues ? regions.back().name : ToDrivePath(NtPathOfView(at));
    }
    regions.push_back(std::move(region));
  }
  return regions;
}

bool WithFileOf(const Region& region, absl::FunctionRef<void(int descriptor)> use) {
  const nt::Handle file = OpenForAttributes(NtPathOfView(region.range.begin));
  if (file) use(nt::DescriptorOf(file.get()));
  return static_cast<bool>(file);
}

uint64_t HeapBreak() { return 0; }

std::string PathOfMalloc() { return ""; }

// As the C runtime splits it. CommandLineToArgvW would load the shell.
std::vector<std::string> CommandLine() {
  const std::string line = ToUtf8(GetCommandLineW());
  std::vector<std::string> words;
  for (size_t at = 0; (at = line.find_first_not_of(" \t", at)) != std::string::npos;) {
    const bool is_program = words.empty();
    std::string& word = words.emplace_back();
    for (bool quoted = false;
         at < line.size() && (quoted || (line[at] != ' ' && line[at] != '\t'));) {
      const size_t slashes = std::min(line.find_first_not_of('\\', at), line.size()) - at;
      const bool escapes = !is_program && line[at + slashes] == '"';
      if (slashes > 0) {
        word.append(escapes ? slashes / 2 : slashes, '\\');
        at += slashes;
        if (escapes && slashes % 2 == 1) word += line[at++];
      } else if (line[at] != '"') {
        word += line[at++];
      } else if (quoted && !is_program && line[at + 1] == '"') {
        word += '"';
        at += 2;
      } else {
        quoted = !quoted;
        ++at;
      }
    }
  }
  return words;
}

std::vector<std::string> Variables() { return VariablesUpTo(std::wstring::npos); }
std::vector<std::string> ReadVariables() { return VariablesUpTo(48); }

// There are none: no cgroup limits a process here, and no killer picks one.
std::string ReadKernelFile(const std::string& /*path*/) { return ""; }

}  // namespace whoholds::platform
