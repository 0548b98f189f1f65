// The whoholds command: picks the verb.

#include <cstdio>
#include <exception>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/messages.h"
#include "cli/system.h"
#include "cli/verbs/running_verbs.h"
#include "cli/verbs/verbs.h"
#include "recording/question.h"
#include "recording/secrets/secrets.h"
#include "report/web/embedded.h"

namespace whoholds::cli {
namespace {

constexpr const char* kHelp =
    R"(whoholds says where a program's memory is, why it grows, and what to change.

Usage:
  whoholds run [OPTIONS] -- PROGRAM [ARG...]   Watch a program and its descendants
  whoholds report [OPTIONS] DIR...             Write the reports again from recordings
  whoholds diff [OPTIONS] BEFORE AFTER         Say what a change fixed, added and did to the peak
  whoholds export [OPTIONS] FORMAT DIR         Write torch-snapshot, pprof, perfetto or dot
  whoholds attach [OPTIONS] PID                Watch a process that is already running
  whoholds snapshot PID                        Ask a watched process who holds its memory now
  whoholds top [OPTIONS] PID|DIR               Show where the memory is, as it changes
  whoholds doctor [--python PYTHON]            Try what works on this machine
  whoholds --cmake-dir                         Print the folder for find_package(whoholds)
  whoholds --version

Each verb explains its options with --help.
)";

int Dispatch(const std::string& verb, const std::vector<std::string>& words) {
  if (verb == "run") return RunVerb(words);
  if (verb == "report") return ReportVerb(words);
  if (verb == "diff") return DiffVerb(words);
  if (verb == "export") return ExportVerb(words);
  if (verb == "attach") return AttachVerb(words);
  if (verb == "snapshot") return SnapshotVerb(words);
  if (verb == "top") return TopVerb(words);
  if (verb == "doctor") return DoctorVerb(words);
  if (verb == "--cmake-dir") return CmakeDirVerb();
  if (verb == recording::kAnswerVerb) return AnswerVerb(words);
  if (verb == kProbeVerb) return ProbeVerb();
  if (verb == "help" && !words.empty()) return Dispatch(words.front(), {"--help"});
  if (verb == "help" || verb == "--help" || verb == "-h") {
    std::fputs(kHelp, stdout);
    return 0;
  }
  if (verb == "--version" || verb == "-V") {
    absl::PrintF("%s\n", report::Generator());
    return 0;
  }
  LogError("'" + verb + "' is not a verb that --help lists; to watch a program, " +
           "write: whoholds run -- PROGRAM [ARG...]");
  return kExitFailure;
}

}  // namespace
}  // namespace whoholds::cli

int main(int argc, char** argv, char** environment) {
  namespace cli = whoholds::cli;
  cli::PrepareStreams();
  if (argc < 2) {
    std::fputs(cli::kHelp, stderr);
    return cli::kExitFailure;
  }
  try {
    whoholds::recording::LearnSecrets(environment);
    return cli::Dispatch(argv[1], {argv + 2, argv + argc});
  } catch (const std::bad_alloc&) {
    cli::LogError("there is not enough memory for this; the recordings are unchanged");
    return cli::kExitFailure;
  } catch (const std::exception& error) {
    cli::LogError(error.what());
    return cli::kExitFailure;
  }
}
