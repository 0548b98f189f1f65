// What the launchers saw of their process trees, matched with the recordings.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "analysis/run/run.h"
#include "recording/format/tree_format.h"

namespace whoholds::analysis {

using Samples = std::vector<recording::TimelineSample>;

struct Tree;

struct Member {
  const Tree* tree = nullptr;
  recording::MemberRecord record;
  Samples samples;
  std::string name;
  std::vector<const Recording*> images;  // Oldest first; none if it made no large block.
};

// The processes that wrote to one folder on one host.
struct Tree {
  std::string host;
  const Recording* file = nullptr;  // Null if no launcher was there.
  recording::TreeRecord record;
  Samples samples;
  std::vector<const Recording*> images;
  std::deque<Member> members;

  // Zero if no launcher was there.
  MachineTime PeakTime() const;
};

class Trees {
 public:
  explicit Trees(const Run& run);
  Trees(const Trees&) = delete;
  Trees& operator=(const Trees&) = delete;

  const std::deque<Tree>& all() const { return trees_; }
  // Those that a launcher saw, even if none of their processes has a recording.
  const std::vector<const Tree*>& launched() const { return launched_; }
  // Null if no launcher wrote there.
  const Tree* LaunchedIn(const std::filesystem::path& folder) const;
  const Tree& TreeOf(const Recording& image) const { return *tree_of_.at(&image); }
  // Null for a process that the launcher never saw.
  const Member* MemberOf(const Recording& image) const;
  // The last moment at which the image is known to have run.
  MachineTime EndOf(const Recording& image) const;

 private:
  std::deque<Tree> trees_;
  std::deque<Tree> unrecorded_;
  std::vector<const Tree*> launched_;
  std::map<const Recording*, const Tree*> tree_of_;
  std::map<const Recording*, const Member*> member_of_;
};

}  // namespace whoholds::analysis
