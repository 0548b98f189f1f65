// Native stacks, in a few nanoseconds a frame and without the loader's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "platform/exclusive.h"
#include "platform/range.h"

namespace whoholds::platform {

class Unwinder {
 public:
  struct Result {
    size_t depth = 0;
    bool in_signal_handler = false;  // The stack ends there; what was interrupted may be half done.
    Registers rest{};                // Where to go on, if `out` got full.
    uint64_t hash = 0;               // Of the return addresses.
  };

  // Fills `out` with return addresses, innermost first, leaving out the shim's own. It stops at a
  // frame that has no simple unwind rule, such as generated code.
  Result Unwind(Registers registers, std::span<uint64_t> out);

  // The same, if that stack has come in this place of a loop before. It makes no system call, and
  // allocates nothing.
  std::optional<Result> Recall(Registers registers, std::span<uint64_t> out);

  // Call when a library was unloaded: its addresses may be reused.
  void Forget() {
    rules_.clear();
    innermost_ = nullptr;
    ForgetTraces();
  }

 private:
  struct Rule {
    enum Kind : uint8_t { kLast, kSignal, kFromSp, kFromFp };
    Kind kind = kLast;
    bool ours = false;
    int32_t frame_size = 0;
    // From the frame's top; zero for one that is left in its register.
    int32_t saved_fp = 0;
    int32_t saved_pc = 0;
    uint64_t pc = 0;
    Rule* caller = nullptr;  // The last time, which spares most frames a look-up.
  };

  // The words of the stack that decided a walk. While they are the same, so is its result.
  struct Trace {
    struct Word {
      uint64_t value;
      uint32_t offset;  // From the stack pointer.
      bool is_output;
    };
    Registers start;
    bool uses_start_fp = false;
    uint64_t fp_saved_at = 0;  // Last. Zero if it has stayed in its register.
    Range loaded;
    Result result;
    std::vector<Word> words;
  };

  static Rule Decode(uint64_t pc);
  // False if the walk depended on more than it has put in `trace`.
  bool Walk(Registers registers, std::span<uint64_t> out, Trace& trace);
  void ForgetTraces() {
    traces_.clear();
    traced_words_ = 0;
  }
  Rule& RuleAt(uint64_t pc);

  absl::node_hash_map<uint64_t, Rule> rules_;
  Rule* innermost_ = nullptr;

  // A loop passes through the same stacks in the same order. So each is kept under its stack
  // pointer and the stack that came before it.
  absl::flat_hash_map<uint64_t, Trace> traces_;
  size_t traced_words_ = 0;
  uint64_t last_hash_ = 0;
};

}  // namespace whoholds::platform
