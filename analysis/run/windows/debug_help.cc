#include "analysis/run/windows/debug_help.h"

#include <windows.h>

// After windows.h, which it needs.
#include <dbghelp.h>

#include <array>

namespace whoholds::analysis {
namespace {

constexpr uint64_t kBase = 0x1000'0000;
constexpr ULONG kFunctionTag = 5;  // SymTagFunction

struct Symbol : SYMBOL_INFOW {
  Symbol() : SYMBOL_INFOW() {
    SizeOfStruct = sizeof(SYMBOL_INFOW);
    MaxNameLen = static_cast<ULONG>(rest.size());
  }

  std::array<wchar_t, 1024> rest{};  // Of `Name`.
};

// mingw-w64 10 declares none of the functions for inlined frames.
template <typename... Arguments>
DWORD Call(const char* name, Arguments... arguments) {
  const FARPROC found = GetProcAddress(GetModuleHandleW(L"dbghelp.dll"), name);
  auto* function = reinterpret_cast<DWORD (*)(Arguments...)>(reinterpret_cast<void*>(found));
  return function != nullptr ? function(arguments...) : 0;
}

std::string Narrow(const wchar_t* text) {
  std::string narrow(WideCharToMultiByte(CP_UTF8, 0, text, -1, nullptr, 0, nullptr, nullptr), '\0');
  WideCharToMultiByte(CP_UTF8, 0, text, -1, narrow.data(), static_cast<int>(narrow.size()), nullptr,
                      nullptr);
  if (!narrow.empty()) narrow.pop_back();
  return narrow;
}

void SetLine(const IMAGEHLP_LINEW64& line, Frame& frame) {
  frame.file =
      Narrow(std::filesystem::path(line.FileName).lexically_normal().generic_wstring().c_str());
  frame.line = static_cast<int>(line.LineNumber);
}

}  // namespace

std::string Undecorate(const std::string& symbol) {
  std::array<char, 1024> plain{};
  const DWORD size = UnDecorateSymbolName(symbol.c_str(), plain.data(),
                                          static_cast<DWORD>(plain.size()), UNDNAME_NAME_ONLY);
  return size != 0 ? plain.data() : symbol;
}

// Any value that is unique serves as the handle of a session without a process.
DebugHelp::DebugHelp(const std::filesystem::path& module) {
  SymSetOptions(SYMOPT_LOAD_LINES | SYMOPT_UNDNAME | SYMOPT_IGNORE_NT_SYMPATH | SYMOPT_NO_PROMPTS |
                SYMOPT_FAIL_CRITICAL_ERRORS);
  const std::filesystem::path path = std::filesystem::path(module).make_preferred();
  if (SymInitializeW(this, path.parent_path().c_str(), FALSE) != 0)
    base_ = SymLoadModuleExW(this, nullptr, path.c_str(), nullptr, kBase, 0, nullptr, 0);
}

DebugHelp::~DebugHelp() { SymCleanup(this); }

std::vector<Frame> DebugHelp::FramesAt(uint64_t offset) {
  if (base_ == 0) return {Frame{}};
  HANDLE session = this;
  const DWORD64 address = base_ + offset;
  DWORD64 into_symbol = 0;
  DWORD into_line = 0;
  Symbol symbol;
  IMAGEHLP_LINEW64 line{.SizeOfStruct = sizeof line};
  std::vector<Frame> frames;

  DWORD depth = Call("SymAddrIncludeInlineTrace", session, address);
  DWORD context = 0;
  DWORD index = 0;
  if (depth != 0 && Call("SymQueryInlineTrace", session, address, DWORD{0}, address, address,
                         &context, &index) == 0)
    depth = 0;
  for (; frames.size() < depth; ++context) {
    Frame& frame = frames.emplace_back(Frame{.inlined = true});
    if (Call("SymFromInlineContextW", session, address, context, &into_symbol, &symbol) != 0)
      frame.function = Narrow(symbol.Name);
    if (Call("SymGetLineFromInlineContextW", session, address, context, DWORD64{0}, &into_line,
             &line) != 0)
      SetLine(line, frame);
  }

  Frame& outer = frames.emplace_back();
  // Without debug information it answers with the nearest export, however far that is.
  if (SymFromAddrW(session, address, &into_symbol, &symbol) != 0 &&
      (symbol.Flags & SYMFLAG_EXPORT) == 0 && symbol.Tag == kFunctionTag &&
      into_symbol < symbol.Size) {
    outer.function = Narrow(symbol.Name);
  }
  if (!outer.function.empty() && SymGetLineFromAddrW64(session, address, &into_line, &line) != 0)
    SetLine(line, outer);
  return frames;
}

}  // namespace whoholds::analysis
