#include "analysis/run/trees.h"

#include <algorithm>

namespace whoholds::analysis {
namespace {

Samples TakeSamples(std::string_view& tail, size_t count) {
  Samples samples(std::min(count, tail.size() / sizeof(recording::TimelineSample)));
  tail.remove_prefix(tail.copy(reinterpret_cast<char*>(samples.data()),
                               samples.size() * sizeof(recording::TimelineSample)));
  return samples;
}

void ReadTree(const Recording& file, Tree& tree) {
  tree.file = &file;
  for (auto [record, tail] : file.All<recording::TreeRecord>()) {
    tree.record = record;
    tree.samples = TakeSamples(tail, SIZE_MAX);
  }
  for (auto [record, tail] : file.All<recording::MemberRecord>()) {
    Samples samples = TakeSamples(tail, record.sample_count);
    tree.members.push_back({&tree, record, std::move(samples), std::string(tail), {}});
  }
}

}  // namespace

MachineTime Tree::PeakTime() const {
  const auto total = [](const recording::TimelineSample& each) {
    return recording::Sum(each.kernel);
  };
  return samples.empty() ? MachineTime() : std::ranges::max(samples, {}, total).time;
}

Trees::Trees(const Run& run) {
  std::map<std::pair<std::filesystem::path, std::string>, Tree*> by_place;
  for (const Recording* image : run.images()) {
    Tree*& tree = by_place[{image->path.parent_path(), image->host}];
    if (tree == nullptr) tree = &trees_.emplace_back(Tree{.host = image->host});
    tree->images.push_back(image);
    tree_of_[image] = tree;
  }
  for (const Recording& file : run.all()) {
    if (!file.others.contains(recording::TreeRecord::kType)) continue;
    Tree*& tree = by_place[{file.path.parent_path(), file.host}];
    if (tree == nullptr) tree = &unrecorded_.emplace_back(Tree{.host = file.host});
    if (tree->file != nullptr) continue;
    ReadTree(file, *tree);
    launched_.push_back(tree);
  }
  for (Tree& tree : trees_) {
    std::multimap<int64_t, Member*> by_pid;
    for (Member& member : tree.members) by_pid.emplace(member.record.pid, &member);
    for (const Recording* image : tree.images) {
      // A long run uses an id more than once.
      const auto [first, end] = by_pid.equal_range(image->header.pid);
      const MachineTime started = image->header.started;
      const auto nearest = std::ranges::min_element(first, end, {}, [&](const auto& entry) {
        const recording::MemberRecord& record = entry.second->record;
        return record.first_seen.Since(started) + started.Since(record.last_seen);
      });
      if (nearest == end) continue;
      nearest->second->images.push_back(image);
      member_of_[image] = nearest->second;
    }
  }
}

const Tree* Trees::LaunchedIn(const std::filesystem::path& folder) const {
  const auto found = std::ranges::find(
      launched_, folder, [](const Tree* tree) { return tree->file->path.parent_path(); });
  return found != launched_.end() ? *found : nullptr;
}

const Member* Trees::MemberOf(const Recording& image) const {
  const auto found = member_of_.find(&image);
  return found != member_of_.end() ? found->second : nullptr;
}

MachineTime Trees::EndOf(const Recording& image) const {
  MachineTime end = std::max(image.header.started, image.OnMachineClock(image.header.last_event));
  if (!image.timeline.empty()) end = std::max(end, image.timeline.back().time);
  const Member* member = MemberOf(image);
  if (member != nullptr && member->images.back() == &image)
    end = std::max(end, member->record.last_seen);
  return end;
}

}  // namespace whoholds::analysis
