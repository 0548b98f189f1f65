// A running process that the user has named, as /proc shows it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/range.h"

namespace whoholds::cli {

class Target {
 public:
  struct Mapping {
    Range range;
    uint64_t offset = 0;
    bool executable = false;
    std::string path;
  };

  // Takes the verb's one operand. A thread's id stands for its process.
  static absl::StatusOr<Target> Find(const std::string& verb,
                                     const std::vector<std::string>& operands);
  explicit Target(pid_t pid);

  pid_t pid() const { return pid_; }
  std::string Name() const;  // "process 4242"
  std::filesystem::path ProcPath(const std::string& entry) const;

  // False too if another process has its id by now.
  bool IsRunning() const;
  // A field of /proc/PID/status, or "".
  std::string Status(const std::string& field) const;
  std::vector<std::string> Command() const;
  std::vector<pid_t> Threads() const;  // The main one first.
  std::vector<pid_t> Children() const;

  absl::StatusOr<std::vector<Mapping>> Mappings() const;
  bool HasShim() const;
  // The recording that it is writing, by a path that works for us.
  std::optional<std::filesystem::path> Recording() const;
  // Whether the path names the same file for it as for us.
  bool Sees(const std::filesystem::path& path) const;

  // Why the system will not let us trace it, and what the user can do.
  absl::Status ExplainRefusal() const;

 private:
  std::string StartTime() const;

  pid_t pid_;
  std::string started_;
};

bool IsShim(const Target::Mapping& mapping);

}  // namespace whoholds::cli
