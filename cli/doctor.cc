// whoholds doctor: tries the kernel, the library, Python and torch, and says how to mend them.

#include <fcntl.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/arguments.h"
#include "cli/messages.h"
#include "cli/probe.h"
#include "cli/shim_library.h"
#include "cli/verbs.h"
#include "report/embedded.h"
#include "report/text.h"

namespace whoholds::cli {
namespace {

constexpr const char* kPythonProbe = R"(
import os, sys, time
original = os.urandom(int(sys.argv[1]))
copy = bytearray(original)
time.sleep(0.2)
del copy
)";

constexpr const char* kTorchProbe = R"(
import sys, time, torch
original = torch.rand(int(sys.argv[1]) // 4, dtype=torch.float32)
copy = original.clone()
time.sleep(0.2)
del copy
)";

// Prints each result as it comes, since importing torch takes seconds.
class Checklist {
 public:
  static void Pass(const std::string& subject, const std::string& detail) {
    Print("ok", subject, detail);
  }
  static void Note(const std::string& subject, const std::string& detail) {
    Print("note", subject, detail);
  }

  void Fail(const std::string& subject, const std::string& detail, const std::string& remedy) {
    ++failures_;
    Print("FAIL", subject, detail);
    Print("", "", "To mend it: " + remedy);
  }

  int failures() const { return failures_; }

 private:
  static void Print(const char* mark, const std::string& subject, const std::string& detail) {
    absl::PrintF("%-4s  %-16s  %s\n", mark, subject, report::Printable(detail));
    std::fflush(stdout);
  }

  int failures_ = 0;
};

std::string Message(const absl::Status& status) { return std::string(status.message()); }

void CheckPagemap(Checklist& list) {
  // The stack is resident for certain.
  uint64_t entry = 0;
  const uintptr_t page =
      reinterpret_cast<uintptr_t>(&entry) / static_cast<uintptr_t>(getpagesize());
  const int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  const bool read =
      fd >= 0 && pread(fd, &entry, sizeof entry, static_cast<off_t>(page * sizeof entry)) >= 0;
  const std::string fault = read ? "it shows a resident page as absent" : std::strerror(errno);
  if (fd >= 0) close(fd);
  if (entry >> 63U != 0) {
    Checklist::Pass("pagemap", "resident pages can be told from address space");
  } else {
    list.Fail(
        "pagemap", "/proc/self/pagemap: " + fault,
        "mount /proc, and use a kernel with CONFIG_PROC_PAGE_MONITOR; gVisor and WSL 1 lack it");
  }
}

void CheckSafeReads(Checklist& list) {
  int original = 1;
  int copy = 0;
  const iovec from{&original, sizeof original};
  const iovec to{&copy, sizeof copy};
  if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof copy && copy == original) {
    Checklist::Pass("process_vm_readv", "bytes can be compared without the risk of a fault");
  } else {
    list.Fail("process_vm_readv", std::strerror(errno),
              "allow the call in the seccomp profile; with Docker, add --cap-add SYS_PTRACE");
  }
}

// `subject` is also the coverage row that must say "observed", if the report has one.
void CheckProbe(Checklist& list, const std::string& subject, const std::string& version,
                const std::vector<std::string>& command, const std::string& remedy) {
  const absl::StatusOr<ProbeResult> result = Probe(command);
  if (!result.ok()) {
    list.Fail(subject, version + ": the probe failed when watched: " + Message(result.status()),
              remedy);
    return;
  }
  bool followed = true;
  std::string gaps;
  for (const analysis::Coverage& row : result->coverage) {
    if (row.observed) continue;
    if (row.what == subject) followed = false;
    absl::StrAppend(&gaps, "; ", row.what, ": ", row.why);
  }
  if (result->found_copy && followed) {
    Checklist::Pass(subject, version + ": a planted second copy was found");
    return;
  }
  const char* fault = "it is not followed";
  if (followed)
    fault = result->recorded ? "a planted second copy was missed" : "nothing was recorded";
  list.Fail(subject, absl::StrCat(version, ": ", fault, gaps), remedy);
}

void CheckPython(Checklist& list, const std::string& named) {
  const std::string python = named.empty() ? std::string(kPythonOption.fallback) : named;
  const absl::StatusOr<std::string> version = Ask(
      {python, "-c", "import platform as p; print(p.python_implementation(), p.python_version())"});
  if (!version.ok()) {
    if (named.empty()) {
      Checklist::Note("python", Message(version.status()) + "; name one with --python");
    } else {
      list.Fail("python", Message(version.status()), "give --python the path of an interpreter");
    }
    return;
  }
  const std::string bytes = absl::StrCat(kProbeBytes);
  CheckProbe(list, "python", *version, {python, "-c", kPythonProbe, bytes},
             "use CPython 3.10 to 3.14, in a build with the GIL");

  const absl::StatusOr<std::string> torch =
      Ask({python, "-W", "ignore", "-c", "import torch; print('torch', torch.__version__)"});
  if (torch.ok()) {
    CheckProbe(list, "torch", *torch, {python, "-c", kTorchProbe, bytes},
               "use torch 2.3 or later, built with shared libraries as the official wheels are");
  } else if (absl::StrContains(torch.status().message(), "No module named 'torch'")) {
    Checklist::Note("torch", "not installed for " + python);
  } else {
    list.Fail("torch", "it fails to import even unwatched: " + Message(torch.status()),
              "install torch again");
  }
}

void CheckDriver() {
  const bool present =
      access("/proc/driver/nvidia/version", F_OK) == 0 || access("/dev/nvidiactl", F_OK) == 0;
  Checklist::Note("cuda", absl::StrCat(present ? "an" : "no", " NVIDIA driver is present; ",
                                       "this version does not follow device memory"));
}

}  // namespace

int DoctorVerb(const std::vector<std::string>& words) {
  const Syntax syntax = {.verb = "doctor",
                         .operands = "",
                         .purpose = "Tries what works with this kernel, Python, torch and driver.",
                         .options = {kPythonOption}};
  const absl::StatusOr<Arguments> arguments = ParseArguments(syntax, words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  if (!arguments->operands.empty()) {
    LogError("doctor takes no operand; to name an interpreter, write --python PYTHON");
    return kExitFailure;
  }

  utsname system{};
  uname(&system);
  absl::PrintF("%s on %s %s, %s\n", report::Generator(), system.sysname, system.release,
               system.machine);
  Checklist list;
  CheckPagemap(list);
  CheckSafeReads(list);
  if (const absl::StatusOr<std::filesystem::path> library = FindShim(); library.ok()) {
    Checklist::Pass("library", *library);
    CheckProbe(list, "native", "C++", {std::filesystem::read_symlink("/proc/self/exe"), kProbeVerb},
               "mend what failed above, and see that TMPDIR has room");
    CheckPython(list, arguments->python);
  } else {
    list.Fail("library", Message(library.status()),
              "keep bin/whoholds and lib/libwhoholds.so together");
  }
  CheckDriver();
  return list.failures() == 0 ? 0 : 1;
}

}  // namespace whoholds::cli
