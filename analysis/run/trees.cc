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
    const auto tree = by_place.find({file.path.parent_path(), file.host});
    if (tree != by_place.end() && tree->second->file == nullptr &&
        file.others.contains(recording::TreeRecord::kType)) {
      ReadTree(file, *tree->second);
    }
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
