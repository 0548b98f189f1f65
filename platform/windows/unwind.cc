// Steps through frames by the images' own unwind tables. RtlLookupFunctionEntry would take a lock.

#include "platform/unwind.h"

#include <algorithm>

#include "platform/memory.h"
#include "platform/mix.h"
#include "platform/windows/exclusive.h"
#include "platform/windows/module_table.h"

namespace whoholds::platform {
namespace {

struct Function {  // RUNTIME_FUNCTION
  uint32_t begin;
  uint32_t end;
  uint32_t info;
};

enum Operation : uint8_t {
  kPush = 0,
  kAllocateLarge = 1,
  kAllocateSmall = 2,
  kSetFrameRegister = 3,
  kSave = 4,
  kSaveFar = 5,
  kEpilogue = 6,
  kSaveVector = 8,
  kSaveVectorFar = 9,
};

constexpr int kRbp = 5;
constexpr int kMostChained = 32;

// How far above the stack pointer, or above rbp, the things of one frame lie.
struct Frame {
  bool from_fp = false;
  int64_t top = 0;  // The return address.
  std::optional<int64_t> saved_fp;
};

// Undoes the part of a prologue that has run. False for what only the system's own frames have.
bool Undo(const uint8_t* info, uint64_t progress, Frame& frame) {
  const std::span codes(reinterpret_cast<const uint16_t*>(info + 4), info[2]);
  const int frame_register = info[3] & 15;
  const int64_t fp_bias = -16 * (info[3] >> 4);
  const int64_t base = frame_register != 0 ? fp_bias : frame.top;
  if (frame_register != 0 && frame_register != kRbp) return false;
  for (size_t i = 0; i < codes.size();) {
    const auto operation = static_cast<Operation>((codes[i] >> 8) & 15);
    const int detail = codes[i] >> 12;
    const bool is_far = operation == kSaveFar || operation == kSaveVectorFar ||
                        (operation == kAllocateLarge && detail != 0);
    const bool has_operand =
        operation == kSave || operation == kSaveVector || operation == kAllocateLarge;
    const size_t length = is_far ? 3 : has_operand ? 2 : 1;
    if (i + length > codes.size() || operation == 7 || operation > kSaveVectorFar) return false;
    const int64_t operand = is_far        ? codes[i + 1] | (int64_t{codes[i + 2]} << 16)
                            : has_operand ? 8 * int64_t{codes[i + 1]}
                                          : 0;
    const bool has_run = (codes[i] & 0xffU) <= progress;
    i += length;
    if (!has_run) continue;
    if (operation == kPush && detail == kRbp) frame.saved_fp = frame.top;
    if (operation == kPush) frame.top += 8;
    if (operation == kAllocateLarge) frame.top += operand;
    if (operation == kAllocateSmall) frame.top += 8 * (detail + 1);
    if ((operation == kSave || operation == kSaveFar) && detail == kRbp)
      frame.saved_fp = base + operand;
    if (operation == kSetFrameRegister) frame = {true, fp_bias, frame.saved_fp};
  }
  return true;
}

std::optional<Frame> FrameAt(const Module& module, uint64_t pc) {
  constexpr int kChained = 4;
  const Range table = TableOf(module, IMAGE_DIRECTORY_ENTRY_EXCEPTION);
  const std::span functions(InImage<const Function>(module, table.begin),
                            table.size() / sizeof(Function));
  const uint64_t offset = pc - module.range.begin;
  const auto found = std::ranges::lower_bound(functions, offset, {}, &Function::end);
  if (found == functions.end() || found->begin >= offset) return std::nullopt;
  Frame frame;
  const Function* function = &*found;
  uint64_t progress = offset - function->begin;
  for (int step = 0; step < kMostChained; ++step, progress = UINT64_MAX) {
    if ((function->info & 1) != 0) {
      function = InImage<const Function>(module, function->info - 1);
      continue;
    }
    const auto* info = InImage<const uint8_t>(module, function->info);
    if (!Undo(info, progress, frame)) break;
    if (((info[0] >> 3) & kChained) == 0) return frame;
    function = reinterpret_cast<const Function*>(info + 4 + (2 * RoundUp(info[2], 2)));
  }
  return std::nullopt;
}

}  // namespace

Unwinder::Rule Unwinder::Decode(uint64_t pc) {
  Rule rule{.pc = pc};
  const std::optional<Module> module = ModuleAt(pc - 1);
  if (!module) return rule;
  rule.ours = module->range.Contains(reinterpret_cast<uint64_t>(&FrameAt));
  if (const std::optional<Frame> frame = FrameAt(*module, pc)) {
    rule.kind = frame->from_fp ? Rule::kFromFp : Rule::kFromSp;
    rule.frame_size = static_cast<int32_t>(frame->top + 8);
    if (frame->saved_fp) rule.saved_fp = static_cast<int32_t>(*frame->saved_fp - rule.frame_size);
  }
  return rule;
}

Unwinder::Rule& Unwinder::RuleAt(uint64_t pc) {
  const auto [entry, is_new] = rules_.try_emplace(pc);
  if (is_new) entry->second = Decode(pc);
  return entry->second;
}

// No traces are kept here.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
std::optional<Unwinder::Result> Unwinder::Recall(Registers /*registers*/,
                                                 std::span<uint64_t> /*out*/) {
  return std::nullopt;
}

Unwinder::Result Unwinder::Unwind(Registers registers, std::span<uint64_t> out) {
  const Range stack = HostStack();
  // A coroutine may have a stack that the system does not know of.
  const auto load = [&](uint64_t address, uint64_t& word) {
    if (stack.Contains(Range::Of(address, 8))) {
      word = *reinterpret_cast<const uint64_t*>(address);
      return true;
    }
    return !stack.Contains(registers.sp) && ReadMemory(Range::Of(address, 8), &word);
  };
  Result result;
  for (Rule** last = &innermost_; registers.pc != 0 && result.depth < out.size();) {
    if (*last == nullptr || (*last)->pc != registers.pc) *last = &RuleAt(registers.pc);
    Rule& rule = **last;
    last = &rule.caller;
    if (!rule.ours) {
      out[result.depth++] = registers.pc;
      result.hash = Mix(result.hash, registers.pc);
    }
    const uint64_t top =
        (rule.kind == Rule::kFromFp ? registers.fp : registers.sp) + rule.frame_size;
    if (rule.kind == Rule::kLast || top <= registers.sp || !load(top - 8, registers.pc) ||
        (rule.saved_fp != 0 && !load(top + rule.saved_fp, registers.fp))) {
      break;
    }
    registers.sp = top;
    if (result.depth == out.size()) result.rest = registers;
  }
  return result;
}

}  // namespace whoholds::platform
