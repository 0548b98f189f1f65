// Native stacks, in a few nanoseconds a frame and without the loader's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/container/node_hash_map.h"
#include "platform/exclusive.h"

namespace whoholds::platform {

class Unwinder {
 public:
  struct Result {
    size_t depth = 0;
    bool in_signal_handler = false;  // The stack ends there; what was interrupted may be half done.
    Registers rest{};                // Where to go on, if `out` got full.
  };

  // Fills `out` with return addresses, innermost first, leaving out the shim's own. It stops at a
  // frame that has no simple unwind rule, such as generated code.
  Result Unwind(Registers registers, std::span<uint64_t> out);

  // Call when a library was unloaded: its addresses may be reused.
  void Forget() {
    rules_.clear();
    innermost_ = nullptr;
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

  static Rule Decode(uint64_t pc);
  Rule& RuleAt(uint64_t pc);

  absl::node_hash_map<uint64_t, Rule> rules_;
  Rule* innermost_ = nullptr;
};

}  // namespace whoholds::platform
