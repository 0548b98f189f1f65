// The objects that lead to blocks, as an interpreter's hook builds them for one snapshot.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "recording/format/holder_format.h"
#include "tracker/blocks/block.h"
#include "tracker/effort/task.h"

namespace whoholds::tracker {

struct DeadVariable {
  recording::DeadVariableRecord record;
  std::string function;
  std::string file;
};

class HolderGraph {
 public:
  static constexpr uint32_t kRoot = 0;

  HolderGraph() { AddNode("", recording::NodeKind::kObject); }

  uint32_t AddNode(const std::string& name, recording::NodeKind kind, Range view = {}) {
    nodes_.push_back({.name = Intern(name),
                      .kind = kind,
                      .view_address = view.begin,
                      .view_bytes = view.size()});
    return static_cast<uint32_t>(nodes_.size() - 1);
  }

  void DescribeClass(uint32_t node, const std::string& package, uint8_t methods) {
    const uint32_t text = Intern(package);
    nodes_[node].package = text <= UINT16_MAX ? static_cast<uint16_t>(text) : 0;
    nodes_[node].methods = methods;
  }
  uint32_t AddBlock(const Block& block) {
    return blocks_[block.id] = AddNode("", recording::NodeKind::kBlock);
  }

  void AddEdge(uint32_t from, uint32_t to, recording::EdgeKind kind, const std::string& label,
               uint32_t repeats = 0) {
    edges_.push_back({.from = from, .to = to, .label = Intern(label), .kind = kind});
    edges_.back().SetRepeats(repeats);
    has_unexplained_references_ |= kind == recording::EdgeKind::kNativeRoot;
  }

  // For a graph that has been written: frees all but the list of its blocks.
  void KeepOnlyBlocks() {
    HolderGraph rest;
    std::swap(*this, rest);
    blocks_ = std::move(rest.blocks_);
  }

  const std::vector<recording::GraphNode>& nodes() const { return nodes_; }
  const std::vector<recording::GraphEdge>& edges() const { return edges_; }
  const absl::btree_map<BlockId, uint32_t>& blocks() const { return blocks_; }
  const std::string& texts() const { return texts_; }
  bool has_unexplained_references() const { return has_unexplained_references_; }

  uint64_t objects_visited = 0;
  bool cut_short = false;
  std::vector<DeadVariable> dead_variables;

 private:
  uint32_t Intern(const std::string& text) {
    const auto [entry, is_new] = indices_.try_emplace(text, indices_.size());
    if (is_new) texts_.append(text).push_back('\0');
    return entry->second;
  }

  std::vector<recording::GraphNode> nodes_;
  std::vector<recording::GraphEdge> edges_;
  absl::btree_map<BlockId, uint32_t> blocks_;
  std::string texts_;
  absl::flat_hash_map<std::string, uint32_t> indices_;
  bool has_unexplained_references_ = false;
};

// Walks the objects and counts them as the task's work. It leaves out what the task has no room
// for.
using WalkObjects = absl::FunctionRef<HolderGraph(bool whole_heap, Task&)>;

}  // namespace whoholds::tracker
