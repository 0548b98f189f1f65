// The launcher's watch over the descendants that may have no recording.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "cli/monitor/tree_meter.h"

namespace whoholds::cli {

class UnwatchedWatch {
 public:
  UnwatchedWatch(std::filesystem::path folder, std::string host)
      : folder_(std::move(folder)), host_(std::move(host)) {}

  bool IsOrphan(Pid pid) const;
  // Fills in each member's sighting.
  void Poll(std::map<Pid, Member>& living);
  // Whether the member is all that tells of a process which a gate must know about.
  bool IsOnlyTrace(const Member& member) const;
  // Deletes the notes that only repeat an earlier one, of processes too brief to be measured.
  void Thin(TreeMeter& meter);

 private:
  struct Seen {
    std::string name;
    uint64_t high_water = 0;
  };

  std::filesystem::path FileOf(Pid pid, std::string_view suffix) const;

  std::filesystem::path folder_;
  std::string host_;
  std::map<Pid, Seen> last_seen_;
  std::map<std::string, std::filesystem::path> first_notes_;  // By host and program.
};

}  // namespace whoholds::cli
