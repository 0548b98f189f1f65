// What the program says about its own memory: scopes, phases, labels and owners.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "tracker/blocks/block_table.h"

namespace whoholds::tracker {

// The blocks that were made while a scope was open. The program keeps it, so that a scope which
// has ended costs us nothing.
struct Extent {
  BlockId after{};
  BlockId until{UINT64_MAX};
  int64_t thread = 0;  // Zero for all of them.
};

class Annotations {
 public:
  struct Scope {
    std::string name;
    int64_t thread = 0;  // Zero for all of them.
    bool copies_are_intended = false;
    bool brief_copies_count = false;
  };
  struct Names {
    std::string label;
    std::string owner;
  };

  Annotations(Context& context, BlockTable& blocks);

  // Tells this watch from earlier ones, and stays the same in a forked child.
  uint64_t id() const { return id_; }

  // Scopes may end in any order, and on any thread. Returns a serial, which is never zero.
  uint64_t Begin(Scope scope);
  // False if no such scope is open.
  bool End(uint64_t serial);
  // An empty name ends the phase.
  void SetPhase(std::string name) { phase_ = std::move(name); }

  // The tail of a StackScopesRecord for this thread; empty outside any scope.
  std::string ScopesHere() const;
  bool HasScopes() const { return !open_.empty() || !phase_.empty(); }

  // Later blocks have higher ids than this.
  BlockId NewestBlock() const;
  // Those that are alive and could be somebody's: no pools, and none of the interpreter's arenas.
  std::vector<const Block*> BlocksIn(const Extent& extent) const;
  // `check` is a time before the snapshot that shows their holders.
  void RecordSurvivors(const Extent& extent, std::string_view scope, ProgramTime check,
                       uint64_t allowed);

  void SetLabel(const Block& block, std::string label);
  void SetOwner(const Block& block, std::string owner);
  Names NamesOf(const Block& block) const;

 private:
  Names& Entry(const Block& block);
  void Record(const Block& block, bool is_owner, const std::string& name);

  Context& context_;
  BlockTable& blocks_;
  uint64_t id_;
  std::string phase_;
  absl::btree_map<uint64_t, Scope> open_;
  uint64_t last_serial_ = 0;
  absl::flat_hash_map<BlockId, Names> names_;
  size_t sweep_at_ = 64;
  absl::flat_hash_map<std::pair<StackId, bool>, std::vector<std::string>> recorded_;
};

}  // namespace whoholds::tracker
