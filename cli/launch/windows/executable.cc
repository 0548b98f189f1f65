#include "cli/launch/windows/executable.h"

#include "absl/strings/match.h"
#include "cli/files.h"
#include "cli/windows/win32.h"

namespace whoholds::cli {

bool IsBatchFile(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".bat") || absl::EndsWithIgnoreCase(path, ".cmd");
}

std::string DescribeForeignProgram(const std::string& path) {
  const std::string start = ReadFile(path, 4096).value_or("");
  IMAGE_DOS_HEADER stub{};
  IMAGE_NT_HEADERS32 headers{};
  start.copy(reinterpret_cast<char*>(&stub), sizeof stub);
  if (stub.e_magic != IMAGE_DOS_SIGNATURE || static_cast<size_t>(stub.e_lfanew) > start.size())
    return "";
  start.copy(reinterpret_cast<char*>(&headers), sizeof headers, stub.e_lfanew);
  const WORD machine = headers.FileHeader.Machine;
  if (headers.Signature != IMAGE_NT_SIGNATURE || machine == IMAGE_FILE_MACHINE_AMD64) return "";
  if (machine != IMAGE_FILE_MACHINE_I386) return "it is built for another processor than x86-64";
  // A .NET program with such a header may run as either, which only its process shows.
  if (headers.OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].Size != 0)
    return "";
  return "it is a 32-bit program, and whoholds watches only 64-bit ones";
}

}  // namespace whoholds::cli
