#include "cli/probe.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <numeric>
#include <string_view>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/output_folder.h"
#include "cli/verbs.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

// Calls `work` with a new folder, and removes that afterwards.
template <typename Work>
auto InScratchFolder(Work work) -> decltype(work(fs::path())) {
  std::error_code error;
  std::string folder = fs::temp_directory_path(error) / "whoholds-doctor-XXXXXX";
  if (error || mkdtemp(folder.data()) == nullptr) {
    return SystemError(error ? error.value() : errno, "cannot create a folder in TMPDIR");
  }
  const absl::Cleanup remover = [&] { fs::remove_all(folder, error); };
  return work(folder);
}

absl::StatusOr<std::string> RunLogged(std::vector<std::string> command, const fs::path& log) {
  std::vector<char*> arguments(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
  // The user's options could hide the probe's finding.
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("WHOHOLDS_")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t pid = 0;
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return SystemError(error, "cannot run " + command[0]);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));

  std::string output = ReadFile(log).value_or("");
  absl::StripAsciiWhitespace(&output);
  std::string last_line = output.substr(output.rfind('\n') + 1);
  if (WIFSIGNALED(status)) return absl::AbortedError(strsignal(WTERMSIG(status)));
  if (status == 0) return last_line;
  return absl::UnknownError(last_line.empty() ? absl::StrCat("exit status ", WEXITSTATUS(status))
                                              : last_line);
}

ProbeResult Interpret(const nlohmann::json& report) {
  ProbeResult result;
  for (const nlohmann::json& process : report.at("processes")) {
    if (process.at("blocks_seen") != 0) result.recorded = true;
  }
  for (const nlohmann::json& finding : report.at("findings")) {
    if (finding.at("kind") == "second_copy" && finding.at("level") == "confirmed" &&
        finding.at("bytes") > kProbeBytes / 2) {
      result.found_copy = true;
    }
  }
  for (const nlohmann::json& row : report.at("coverage")) {
    result.coverage.push_back({row.at("what"), row.at("observed"), row.at("why")});
  }
  return result;
}

}  // namespace

absl::StatusOr<std::string> Ask(const std::vector<std::string>& command) {
  return InScratchFolder(
      [&](const fs::path& folder) { return RunLogged(command, folder / "log"); });
}

absl::StatusOr<ProbeResult> Probe(const std::vector<std::string>& command) {
  return InScratchFolder([&](const fs::path& folder) -> absl::StatusOr<ProbeResult> {
    std::vector<std::string> watched = {
        fs::read_symlink("/proc/self/exe"), "run", "-q", "-o", folder, "--"};
    watched.insert(watched.end(), command.begin(), command.end());
    if (const auto ran = RunLogged(watched, folder / "log"); !ran.ok()) return ran.status();
    const absl::StatusOr<std::string> report = ReadFile(folder / kJsonReportName);
    if (!report.ok()) return report.status();
    return Interpret(nlohmann::json::parse(*report));
  });
}

int ProbeVerb() {
  std::vector<uint64_t> original(kProbeBytes / sizeof(uint64_t));
  std::iota(original.begin(), original.end(), 1);
  std::vector<uint64_t> copy(original.size());
  // Through a volatile pointer, so that the compiler neither inlines the call nor drops it.
  void* (*volatile copy_bytes)(void*, const void*, size_t) = std::memcpy;
  copy_bytes(copy.data(), original.data(), kProbeBytes);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  return copy == original ? 0 : 1;
}

}  // namespace whoholds::cli
