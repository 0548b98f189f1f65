// whoholds doctor: tries the kernel, the library, Python and torch, and says how to mend them.

#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/arguments.h"
#include "cli/launch/shim_library.h"
#include "cli/messages.h"
#include "cli/system.h"
#include "cli/verbs/checklist.h"
#include "cli/verbs/probe.h"
#include "cli/verbs/verbs.h"
#include "report/web/embedded.h"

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

std::string Message(const absl::Status& status) { return std::string(status.message()); }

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
    if (row.what == subject || row.what == "recording") followed = false;
    absl::StrAppend(&gaps, "; ", row.what, ": ", row.why);
  }
  if (result->copy_is_at_peak && followed) {
    Checklist::Pass(subject, version + ": a planted second copy was found");
    return;
  }
  const char* fault = "it is not followed";
  if (followed && result->found_copy) {
    fault = "the peak was not measured";
  } else if (followed) {
    fault = result->recorded ? "a planted second copy was missed" : "nothing was recorded";
  }
  list.Fail(subject, absl::StrCat(version, ": ", fault, gaps), remedy);
}

void CheckPython(Checklist& list, const std::string& named) {
  const std::string python = named.empty() ? kUsualPython : named;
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
             "use CPython 3.10 to 3.15, in a build with the GIL");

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
  Checklist::Note("cuda",
                  absl::StrCat(HasNvidiaDriver() ? "an" : "no", " NVIDIA driver is present"));
}

}  // namespace

int DoctorVerb(const std::vector<std::string>& words) {
  recording::OptionSpec python = kPythonOption;
  python.fallback = kUsualPython;
  const Syntax syntax = {.verb = "doctor",
                         .operands = "",
                         .purpose = "Tries what works with this kernel, Python, torch and driver.",
                         .options = {python}};
  const absl::StatusOr<Arguments> arguments = ParseArguments(syntax, words);
  if (!arguments.ok()) return Fail(arguments.status());
  if (arguments->printed_help) return 0;
  if (!arguments->operands.empty()) {
    LogError("doctor takes no operand; to name an interpreter, write --python PYTHON");
    return kExitFailure;
  }

  absl::PrintF("%s on %s\n", report::Generator(), DescribeSystem());
  Checklist list;
  CheckSystem(list);
  if (const absl::StatusOr<std::filesystem::path> library = FindShim(); library.ok()) {
    Checklist::Pass("library", library->string());
    CheckProbe(list, "native", "C++", {OwnExecutable()->string(), kProbeVerb},
               "mend what failed above, and see that the temporary folder has room");
    CheckPython(list, arguments->python);
  } else {
    list.Fail("library", Message(library.status()),
              "keep the command and its library together, as they were installed");
  }
  CheckDriver();
  return list.failures() == 0 ? 0 : 1;
}

}  // namespace whoholds::cli
