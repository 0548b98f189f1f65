// Lets the output folder level off when a job starts new workers for every epoch. It deletes the
// recordings of ended processes that show nothing which kept ones do not.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "recording/reader.h"

namespace whoholds::cli {

class RepeatPruner {
 public:
  RepeatPruner(std::filesystem::path folder, std::string host)
      : folder_(std::move(folder)), host_(std::move(host)) {}

  // `must_keep` is true of a process that still runs, or whose ending matters. Returns the
  // processes whose recordings went.
  std::vector<int64_t> Prune(absl::FunctionRef<bool(int64_t pid)> must_keep);

 private:
  struct Entry {
    std::string name;
    int64_t pid = 0;
    recording::MachineTime started;
    std::string forked_from;
  };

  void ListNew();
  // Learns from it as well.
  bool ShowsSomethingNew(const recording::Recording& image);

  std::filesystem::path folder_;
  std::string host_;
  std::set<std::string> known_;
  std::vector<Entry> undecided_;
  std::set<std::string> parents_of_kept_;
  std::map<std::string, uint64_t> most_;  // By what a recording can show.
  size_t kept_ = 0;
  recording::MachineTime first_ended_;
};

}  // namespace whoholds::cli
