#include "cli/files.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "cli/messages.h"
#include "cli/system.h"
#include "cli/windows/win32.h"

// After windows.h, which it needs.
#include <sddl.h>

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

absl::Status PathError(DWORD error, const char* action, const fs::path& path) {
  const std::string what = absl::StrCat("cannot ", action, " ", path.string());
  // Windows says "Access is denied" of a folder where a file should be.
  if (std::error_code ignored; error == ERROR_ACCESS_DENIED && fs::is_directory(path, ignored))
    return SystemError(EISDIR, what);
  return WindowsError(error, what);
}

// In an elevated process the owner of a new file would be the administrators, and not the user.
std::wstring UserId() {
  std::array<void*, 32> user{};
  DWORD size = 0;
  wchar_t* text = nullptr;
  HANDLE opened = nullptr;
  if (OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &opened) == 0) return L"OW";
  const Handle token(opened);
  if (GetTokenInformation(opened, TokenUser, static_cast<void*>(user.data()), sizeof user, &size) ==
          0 ||
      ConvertSidToStringSidW(user[0], &text) == 0) {
    return L"OW";
  }
  std::wstring id = text;
  LocalFree(text);
  return id;
}

// For the user, the system and administrators. The files in such a folder inherit that.
SECURITY_ATTRIBUTES* OwnerOnly() {
  static SECURITY_ATTRIBUTES attributes = [] {
    SECURITY_ATTRIBUTES made{sizeof made, nullptr, FALSE};
    const std::wstring list = L"D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;" + UserId() + L")";
    ConvertStringSecurityDescriptorToSecurityDescriptorW(list.c_str(), SDDL_REVISION_1,
                                                         &made.lpSecurityDescriptor, nullptr);
    return made;
  }();
  return &attributes;
}

// Returns 0 or the system's error.
DWORD WriteNew(const fs::path& path, std::string_view content) {
  Handle file(CreateFileW(path.c_str(), GENERIC_WRITE, kShareAll, OwnerOnly(), CREATE_NEW,
                          FILE_ATTRIBUTE_NORMAL, nullptr));
  if (!file) return GetLastError();
  for (DWORD written = 0; !content.empty(); content.remove_prefix(written)) {
    const auto size = static_cast<DWORD>(std::min<size_t>(content.size(), 1 << 24));
    if (WriteFile(file.get(), content.data(), size, &written, nullptr) != 0) continue;
    const DWORD error = GetLastError();
    file = Handle();
    DeleteFileW(path.c_str());
    return error;
  }
  return 0;
}

std::string UniqueSuffix() {
  return absl::StrCat(absl::Hex(GetCurrentThreadId()), "-", absl::Hex(MonotonicNow().count()));
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t most) {
  const Handle file(
      CreateFileW(path.c_str(), GENERIC_READ, kShareAll, nullptr, OPEN_EXISTING, 0, nullptr));
  if (!file) return PathError(GetLastError(), "read", path);
  std::string content;
  std::array<char, 16384> buffer;
  while (content.size() < most) {
    DWORD got = 0;
    const auto size = static_cast<DWORD>(std::min(buffer.size(), most - content.size()));
    if (::ReadFile(file.get(), buffer.data(), size, &got, nullptr) == 0 &&
        GetLastError() != ERROR_BROKEN_PIPE)
      return PathError(GetLastError(), "read", path);
    if (got == 0) break;
    content.append(buffer.data(), got);
  }
  return content;
}

absl::Status CreateFile(const fs::path& path, std::string_view content) {
  const DWORD error = WriteNew(path, content);
  return error == 0 ? absl::OkStatus() : PathError(error, "write", path);
}

absl::Status ReplaceFile(const fs::path& path, std::string_view content) {
  const fs::path draft = path.string() + "." + UniqueSuffix();
  DWORD error = WriteNew(draft, content);
  if (error != 0) return PathError(error, "write", path);
  // A file cannot be replaced while a reader, or a virus scanner, has it open.
  for (DWORD pause = 1; pause <= 512; pause *= 2) {
    if (MoveFileExW(draft.c_str(), path.c_str(), MOVEFILE_REPLACE_EXISTING) != 0)
      return absl::OkStatus();
    error = GetLastError();
    if (error != ERROR_ACCESS_DENIED && error != ERROR_SHARING_VIOLATION) break;
    Sleep(pause);
  }
  DeleteFileW(draft.c_str());
  return PathError(error, "write", path);
}

absl::Status CreateFolder(const fs::path& folder, std::vector<fs::path>& created) {
  std::error_code ignored;
  std::vector<fs::path> missing;
  // From the inside, since the first parts of \\server\share\x are no folders.
  for (fs::path path = folder.has_filename() ? folder : folder.parent_path();
       path.has_relative_path() && !fs::is_directory(path, ignored); path = path.parent_path()) {
    missing.push_back(path);
  }
  for (; !missing.empty(); missing.pop_back()) {
    const fs::path& path = missing.back();
    if (CreateDirectoryW(path.c_str(), missing.size() == 1 ? OwnerOnly() : nullptr) != 0) {
      created.push_back(path);
      continue;
    }
    const DWORD error = GetLastError();
    // The ranks of one job race to create their common parent.
    if (fs::is_directory(path, ignored)) continue;
    const std::string action = "cannot create the folder " + folder.string();
    return error == ERROR_ALREADY_EXISTS ? SystemError(ENOTDIR, action)
                                         : WindowsError(error, action);
  }
  return absl::OkStatus();
}

absl::StatusOr<fs::path> CreateUniqueFolder(const fs::path& parent, const std::string& prefix) {
  fs::path folder = parent / (prefix + UniqueSuffix());
  if (CreateDirectoryW(folder.c_str(), OwnerOnly()) != 0) return folder;
  const DWORD error = GetLastError();
  return WindowsError(error, "cannot write to " + parent.string());
}

}  // namespace whoholds::cli
