#include "cli/verbs/probe.h"

#include <chrono>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <future>
#include <nlohmann/json.hpp>
#include <numeric>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/output/output_folder.h"
#include "cli/system.h"
#include "cli/verbs/verbs.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;

// Calls `work` with a new folder, and removes that afterwards.
template <typename Work>
auto InScratchFolder(Work work) -> decltype(work(fs::path())) {
  std::error_code error;
  const fs::path temporary = fs::temp_directory_path(error);
  if (error) return SystemError(error, "cannot create a folder in TMPDIR");
  const absl::StatusOr<fs::path> folder = CreateUniqueFolder(temporary, "whoholds-doctor-");
  if (!folder.ok()) return folder.status();
  const absl::Cleanup remover = [&] { fs::remove_all(*folder, error); };
  return work(*folder);
}

absl::StatusOr<std::string> LastLineOf(const std::vector<std::string>& command,
                                       const fs::path& log) {
  const absl::StatusOr<int64_t> status = RunLogged(command, log);
  if (!status.ok()) return status.status();
  std::string output = ReadFile(log).value_or("");
  absl::StripAsciiWhitespace(&output);
  std::string last_line = output.substr(output.rfind('\n') + 1);
  if (*status == 0) return last_line;
  return absl::UnknownError(last_line.empty() ? absl::StrCat("exit status ", *status) : last_line);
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
      result.copy_is_at_peak |= finding.at("at_peak").get<bool>();
    }
  }
  for (const nlohmann::json& row : report.at("coverage")) {
    result.coverage.push_back({row.at("what"), row.at("observed"), row.at("why")});
  }
  return result;
}

bool HoldTwice() {
  std::vector<uint64_t> original(kProbeBytes / sizeof(uint64_t));
  std::iota(original.begin(), original.end(), 1);
  std::vector<uint64_t> copy(original.size());
  // Through a volatile pointer, so that the compiler neither inlines the call nor drops it.
  void* (*volatile copy_bytes)(void*, const void*, size_t) = std::memcpy;
  copy_bytes(copy.data(), original.data(), kProbeBytes);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  return copy == original;
}

}  // namespace

absl::StatusOr<std::string> Ask(const std::vector<std::string>& command) {
  return InScratchFolder(
      [&](const fs::path& folder) { return LastLineOf(command, folder / "log"); });
}

absl::StatusOr<ProbeResult> Probe(const std::vector<std::string>& command) {
  return InScratchFolder([&](const fs::path& folder) -> absl::StatusOr<ProbeResult> {
    const absl::StatusOr<fs::path> self = OwnExecutable();
    if (!self.ok()) return self.status();
    std::vector<std::string> watched = {self->string(), "run", "-q", "-o", folder.string(), "--"};
    watched.insert(watched.end(), command.begin(), command.end());
    if (const auto ran = LastLineOf(watched, folder / "log"); !ran.ok()) return ran.status();
    const absl::StatusOr<std::string> report = ReadFile(folder / kJsonReportName);
    if (!report.ok()) return report.status();
    return Interpret(nlohmann::json::parse(*report));
  });
}

// On a second thread, since some of what the library needs of the system shows only then.
int ProbeVerb() { return std::async(std::launch::async, HoldTwice).get() ? 0 : 1; }

}  // namespace whoholds::cli
