// Keeps the memory that large work takes for a moment out of the program's peak.
//
// The kernel's high-water mark cannot tell whose pages set it, and resetting it would change what
// the program sees. So it is read before the work, when it is still the program's, and again after.
#pragma once

#include <cstdint>
#include <optional>

namespace whoholds::tracker {

struct Context;

class Scratch {
 public:
  explicit Scratch(Context& context) : context_(context) {}

  using TellHeap = void (*)(bool is_in_use);
  void SetHeap(TellHeap tell) { tell_heap_ = tell; }

  // Before the work takes much. It lasts until the end of the event.
  void Begin();
  bool IsInUse() const { return mark_before_.has_value(); }
  // Once the work has freed its memory, which now goes back to the system.
  void End();

 private:
  Context& context_;
  TellHeap tell_heap_ = nullptr;
  std::optional<uint64_t> mark_before_;
};

}  // namespace whoholds::tracker
