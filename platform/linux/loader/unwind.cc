#include "platform/unwind.h"

#include <link.h>

#include <cstring>
#include <utility>

#include "platform/linux/loader/frame_index.h"
#include "platform/linux/processor.h"
#include "platform/memory.h"
#include "platform/modules.h"

namespace whoholds::platform {

using processor::kFpRegister;
using processor::kRegisterCount;

// libgcc reads the DWARF; this export of its has a fixed ABI but no public header.
struct FrameState {
  void* frame;
  void* exception;
  int64_t frame_offset;
  int64_t arguments_size;
  int64_t location[kRegisterCount];
  uint16_t frame_register;
  uint16_t return_register;
  char how_saved[kRegisterCount];
};
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" FrameState* __frame_state_for(uint64_t pc, FrameState* state);

namespace {

constexpr char kNotSaved = 0;
constexpr char kSavedAtOffset = 1;
constexpr uint64_t kLargestFrame = 64 * kMiB;

// The part of this thread's stack that is known to be readable.
thread_local Range readable_stack;

[[gnu::noinline]] bool LearnReadable(uint64_t address) {
  if (!IsReadable(address)) return false;
  const Range page = Range::Of(RoundDown(address, kSmallestPage), kSmallestPage);
  // A large frame may skip pages; they lie between two readable parts of one stack.
  const bool continues = !readable_stack.empty() && page.begin >= readable_stack.end &&
                         page.begin - readable_stack.end <= 16 * kSmallestPage;
  readable_stack = {continues ? readable_stack.begin : page.begin, page.end};
  return true;
}

[[gnu::always_inline]] inline bool Load(uint64_t address, uint64_t& value) {
  if (address % 8 != 0 || (!readable_stack.Contains(address) && !LearnReadable(address)))
    return false;
  value = *reinterpret_cast<const uint64_t*>(address);
  return true;
}

bool IsSignalReturn(uint64_t pc) {
  return IsReadable(pc) && IsReadable(pc + 7) &&
         std::memcmp(reinterpret_cast<const void*>(pc), &processor::kSignalReturn, 8) == 0;
}

}  // namespace

Unwinder::Rule Unwinder::Decode(uint64_t pc) {
  Rule rule{.pc = pc};
  const auto module = ModuleAt(pc - 1);
  if (!module) return rule;
  rule.ours = module->dynamic == _DYNAMIC;
  if (IsSignalReturn(pc)) {
    rule.kind = Rule::kSignal;
    return rule;
  }
  FrameState state{};
  if (!FindFrameEntry(pc - 1) || __frame_state_for(pc - 1, &state) == nullptr ||
      state.return_register >= kRegisterCount) {
    return rule;
  }
  const char how_saved = state.how_saved[state.return_register];
  if (how_saved != kSavedAtOffset && how_saved != kNotSaved) return rule;
  if (how_saved == kSavedAtOffset)
    rule.saved_pc = static_cast<int32_t>(state.location[state.return_register]);
  if (state.frame_register == processor::kSpRegister) rule.kind = Rule::kFromSp;
  if (state.frame_register == kFpRegister) rule.kind = Rule::kFromFp;
  rule.frame_size = static_cast<int32_t>(state.frame_offset);
  if (state.how_saved[kFpRegister] == kSavedAtOffset) {
    rule.saved_fp = static_cast<int32_t>(state.location[kFpRegister]);
  }
  return rule;
}

[[gnu::noinline]] Unwinder::Rule& Unwinder::RuleAt(uint64_t pc) {
  const auto [entry, is_new] = rules_.try_emplace(pc);
  if (is_new) entry->second = Decode(pc);
  return entry->second;
}

Unwinder::Result Unwinder::Unwind(Registers registers, std::span<uint64_t> out) {
  Result result;
  for (Rule** guess = &innermost_; result.depth < out.size() && registers.pc != 0;
       guess = &(*guess)->caller) {
    if (*guess == nullptr || (*guess)->pc != registers.pc) *guess = &RuleAt(registers.pc);
    const Rule& rule = **guess;
    if (!rule.ours) out[result.depth++] = registers.pc;
    result.in_signal_handler = rule.kind == Rule::kSignal;
    if (rule.kind == Rule::kLast || rule.kind == Rule::kSignal) break;
    const uint64_t top =
        (rule.kind == Rule::kFromSp ? registers.sp : registers.fp) + rule.frame_size;
    // Only the innermost function can have its return address in a register, and no frame.
    const uint64_t link = std::exchange(registers.link, 0);
    if (top - registers.sp > kLargestFrame || (top == registers.sp && link == 0)) break;
    if (rule.saved_fp != 0 && !Load(top + rule.saved_fp, registers.fp)) break;
    registers.pc = link;
    if (rule.saved_pc != 0 && !Load(top + rule.saved_pc, registers.pc)) break;
    registers.pc = processor::PlainAddress(registers.pc);
    registers.sp = top;
    if (result.depth == out.size()) result.rest = registers;
  }
  return result;
}

}  // namespace whoholds::platform
