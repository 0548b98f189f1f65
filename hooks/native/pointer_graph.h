// Every live block, every word that points into one, and which blocks the roots reach. Any word
// that looks like a pointer is taken for one. Build it inside RunExclusive, with a
// torch::PageCopies.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "hooks/native/areas.h"
#include "hooks/native/types.h"
#include "tracker/effort/task.h"

namespace whoholds::hooks::native {

inline constexpr uint32_t kNone = UINT32_MAX;

struct Node {
  Range range;
  const tracker::Block* block = nullptr;  // Null for a small one.
  const Type* type = nullptr;
  uint32_t owners = 0;       // For an object with a reference count: the strong references,
  uint32_t references = 0;   // and those together with the weak ones.
  uint64_t used = 0;         // If it is a std::vector's, one more than the bytes in use.
  uint32_t manager = kNone;  // The storage or control block that will free it.
};

struct Pointer {
  uint64_t slot = 0;  // Where it lies; zero for a register.
  uint32_t from = 0;  // A node, or for a root an area.
  uint32_t to = 0;
  bool is_root = false;
  bool to_start = false;
  bool ignored = false;  // It is known not to keep its target alive.
};

class PointerGraph {
 public:
  // It is the task's work. If that is cut short, nothing else here may be called.
  PointerGraph(const tracker::BlockTable& blocks, std::span<const platform::ThreadState> threads,
               bool has_all_threads, tracker::Task& task);

  const std::vector<Node>& nodes() const { return nodes_; }
  const Area& AreaOf(const Pointer& root) const { return areas_[root.from]; }
  // Whether some memory could not be searched.
  bool has_gaps() const { return has_gaps_; }

  std::span<const Pointer> From(uint32_t node) const {
    return std::span(pointers_).subspan(first_from_[node],
                                        first_from_[node + 1] - first_from_[node]);
  }
  std::span<const Pointer* const> Into(uint32_t node) const {
    return std::span(into_).subspan(first_into_[node], first_into_[node + 1] - first_into_[node]);
  }

  // The last step of the best path from a root. Null if there is none.
  const Pointer* WayTo(uint32_t node) const { return ways_[node]; }

  // Whether it is part of its target's reference count, if that has one.
  bool IsCounted(const Pointer& pointer) const;

 private:
  // Counts the work so far, and asks whether there is room for what it leads to.
  bool MayGoOn();
  void ListNodes(const tracker::BlockTable& blocks);
  uint32_t NodeAt(uint64_t address) const;
  void ReadWritten(Range range, absl::FunctionRef<void(uint64_t, std::span<const uint64_t>)> visit);
  void ScanWords(Pointer source, std::span<const uint64_t> words, uint64_t mask);
  void ScanNode(uint32_t index, uint64_t address, std::span<const uint64_t> words);
  void ScanNodes();
  void ScanArea(uint32_t index);
  void IndexPointers();
  void FindManagers();
  void IgnoreDriversPointers();
  void IgnoreLeftoversOnStacks();
  // Goes on from the roots that `starts` accepts, to the nodes that have no way yet.
  void Reach(absl::FunctionRef<bool(const Area&)> starts);
  std::span<Pointer> Roots() { return std::span(pointers_).subspan(first_from_.back()); }

  tracker::Task& task_;
  Types types_;
  std::vector<Node> nodes_;       // In order of address.
  std::vector<uint64_t> begins_;  // The same, packed for searching.
  std::vector<bool> may_have_node_;
  std::vector<Area> areas_;
  std::vector<Pointer> pointers_;  // By node, then the roots.
  std::vector<uint32_t> first_from_;
  std::vector<const Pointer*> into_;
  std::vector<uint32_t> first_into_;
  std::vector<const Pointer*> ways_;
  std::vector<uint64_t> buffer_;
  size_t counted_nodes_ = 0;
  size_t counted_pointers_ = 0;
  bool has_gaps_ = false;
};

}  // namespace whoholds::hooks::native
