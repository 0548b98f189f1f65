// One snapshot as a graph that can be asked questions. A C++ object and its Python wrapper are one
// node. Nothing here recurses: a chain may be millions long.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "recording/reader.h"

namespace whoholds::analysis {

using recording::EdgeKind;
using recording::GraphEdge;
using recording::HeldBlock;

using Node = uint32_t;
using Path = std::vector<const GraphEdge*>;

// What the library could not know inside the program, where it tells whose code a file is by its
// path alone.
struct Ownership {
  std::set<std::string> packages;  // The installed ones.
  // Functions and top-level modules that it took for the user's, though they are a library's.
  std::set<std::string> library_functions;
  std::set<std::string> library_modules;
  std::set<std::string> users_functions;  // The other way round.
};

class Heap {
 public:
  static constexpr Node kRoot = 0;

  // `ownership` must outlive it.
  explicit Heap(const recording::Snapshot& snapshot, const Ownership* ownership = nullptr);
  Heap(const Heap&) = delete;
  Heap& operator=(const Heap&) = delete;

  const recording::SnapshotRecord& record() const { return snapshot_.record; }
  std::span<const HeldBlock> blocks() const { return snapshot_.blocks; }
  size_t size() const { return nodes_.size(); }
  const recording::GraphNode& node(Node node) const { return nodes_[node]; }
  const std::string& NameOf(Node node) const {
    return names_[node].empty() ? snapshot_.texts[nodes_[node].name] : names_[node];
  }
  // The installed package that the object's class is from, or empty.
  std::string_view LibraryOf(Node node) const;
  // Whether it is one of the objects of a notebook's kernel.
  bool IsOfShell(Node node) const;
  // Whether it is a global with a name that such a kernel gives to outputs.
  bool IsOutputAlias(const GraphEdge& edge) const;
  const std::string& LabelOf(const GraphEdge& edge) const { return snapshot_.texts[edge.label]; }

  std::span<const GraphEdge* const> From(Node node) const { return out_.Of(node); }
  std::span<const GraphEdge* const> Into(Node node) const { return in_.Of(node); }

  // By its index among the snapshot's edges. Null if that is no root.
  const GraphEdge* RootAt(size_t index) const;
  bool IsAlive(Node node) const { return node == kRoot || best_[node] != nullptr; }
  // The path that a person would most likely name; empty for garbage.
  Path PathTo(Node node) const;
  uint64_t CostOf(Node node) const { return costs_[node]; }
  // Of the best path that ends with that edge.
  uint64_t CostThrough(const GraphEdge& edge) const {
    return IsAlive(edge.from) ? costs_[edge.from] + Cost(edge) : UINT64_MAX;
  }
  const GraphEdge* LastEdgeTo(Node node) const { return best_[node]; }
  // The live nodes, each after the one before it on its path.
  const std::vector<Node>& by_distance() const { return by_distance_; }

  // Marks what can be reached from `start` along the edges that `follow` accepts.
  void Reach(Node start, absl::FunctionRef<bool(const GraphEdge&)> follow,
             std::vector<bool>& reached) const;

  // Whether some object is known to own the block, and not just to point into it.
  bool IsOwned(const HeldBlock& block) const;

 private:
  class Adjacency {
   public:
    void Build(const std::vector<GraphEdge>& edges, size_t nodes, uint32_t GraphEdge::* end);
    std::span<const GraphEdge* const> Of(Node node) const {
      return std::span(edges_).subspan(starts_[node], starts_[node + 1] - starts_[node]);
    }

   private:
    std::vector<uint32_t> starts_;
    std::vector<const GraphEdge*> edges_;
  };

  void JoinTwins();
  EdgeKind KindOfRoot(const GraphEdge& root) const;
  void FindPaths();
  uint64_t Cost(const GraphEdge& edge) const;

  const recording::Snapshot& snapshot_;
  const Ownership* ownership_;
  std::vector<recording::GraphNode> nodes_;
  std::vector<std::string> names_;  // Only where joining changed one.
  std::vector<GraphEdge> edges_;
  Adjacency out_;
  Adjacency in_;
  std::vector<const GraphEdge*> best_;
  std::vector<uint64_t> costs_;
  std::vector<Node> by_distance_;
};

// The name of an attribute, whether the edge reads ".name" or is an item of a __dict__.
std::string_view AttributeName(const Heap& heap, const GraphEdge& edge);

// These two read a root's label, such as "thread 'reader' parse() local rows". The function is
// empty for a global.
std::string FunctionOfRoot(std::string_view label);
inline bool IsOfWorkerThread(std::string_view label) {
  return label.starts_with("thread '") || label.starts_with("another thread's ");
}

// What a finding counts for a block: a heap block's size, a mapping's resident pages.
uint64_t HeldBytes(const HeldBlock& block);

}  // namespace whoholds::analysis
