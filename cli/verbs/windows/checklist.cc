#include "cli/verbs/checklist.h"

#include "cli/windows/win32.h"

// After windows.h, which it needs.
#include <psapi.h>

namespace whoholds::cli {
namespace {

template <typename Function>
Function* FindInNtdll(const char* name) {
  return reinterpret_cast<Function*>(
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), name)));
}

// Null on Windows itself.
const char* WineVersion() {
  auto* get = FindInNtdll<const char*()>("wine_get_version");
  return get != nullptr ? get() : nullptr;
}

void CheckWorkingSet(Checklist& list) {
  // The stack is resident for certain.
  PSAPI_WORKING_SET_EX_INFORMATION page{};
  page.VirtualAddress = &page;
  if (QueryWorkingSetEx(GetCurrentProcess(), &page, sizeof page) != 0 &&
      page.VirtualAttributes.Valid != 0) {
    Checklist::Pass("working set", "resident pages can be told from address space");
  } else {
    list.Fail("working set", "QueryWorkingSetEx does not show a resident page",
              "use Windows 10 or later, outside any sandbox");
  }
}

}  // namespace

const char* const kUsualPython = "python";

std::string DescribeSystem() {
  // GetVersionEx answers with what the manifest asks for.
  OSVERSIONINFOW version{.dwOSVersionInfoSize = sizeof version};
  if (auto* get = FindInNtdll<LONG(OSVERSIONINFOW*)>("RtlGetVersion")) get(&version);
  return absl::StrFormat("Windows %d.%d.%d, x86_64", version.dwMajorVersion, version.dwMinorVersion,
                         version.dwBuildNumber);
}

void CheckSystem(Checklist& list) {
  CheckWorkingSet(list);
  if (GetACP() == CP_UTF8) {
    Checklist::Pass("code page", "paths and arguments may hold any letters");
  } else {
    Checklist::Note("code page", "paths outside ASCII need Windows 10 version 1903 or later");
  }
  if (const char* wine = WineVersion())
    Checklist::Note("wine", absl::StrFormat("this is Wine %s, which keeps no commit charge", wine));
}

bool HasNvidiaDriver() {
  HMODULE driver = LoadLibraryExW(L"nvcuda.dll", nullptr,
                                  LOAD_LIBRARY_SEARCH_SYSTEM32 | LOAD_LIBRARY_AS_DATAFILE);
  return driver != nullptr && FreeLibrary(driver) != 0;
}

}  // namespace whoholds::cli
