#include "hooks/python/bytecode.h"

#include <algorithm>
#include <utility>

namespace whoholds::hooks::python {
namespace {

constexpr size_t kLongestBytecode = 1 << 16;

std::span<const uint8_t> BytesIn(const Object* bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes) + offset::kBytesData, LengthOf(bytes)};
}

}  // namespace

std::optional<uint32_t> Bytecode::Instruction::Target() const {
  switch (effect) {
    case Effect::kMayJumpForward:
    case Effect::kJumpsForward:
    case Effect::kSetsHandler:
      return next + argument;
    case Effect::kMayJumpBack:
    case Effect::kJumpsBack:
      return next - argument;
    case Effect::kMayJumpTo:
    case Effect::kJumpsTo:
      return argument;
    default:
      return std::nullopt;
  }
}

bool Bytecode::Instruction::Reads(Variable variable) const {
  const uint32_t index = variable.index;
  // Some versions keep a flag in the lowest bit of LOAD_GLOBAL's argument.
  if (variable.is_global && effect == Effect::kReadsGlobal)
    return argument == index || argument / 2 == index;
  if (variable.is_global) return effect == Effect::kReadsName && argument == index;
  return (effect == Effect::kReads && argument == index) ||
         (effect == Effect::kReadsTwo && (argument / 16 == index || argument % 16 == index)) ||
         (effect == Effect::kWritesAndReads && argument % 16 == index);
}

bool Bytecode::Instruction::Writes(Variable variable) const {
  const uint32_t index = variable.index;
  if (variable.is_global) return effect == Effect::kWritesName && argument == index;
  return (effect == Effect::kWrites && argument == index) ||
         (effect == Effect::kWritesTwo && (argument / 16 == index || argument % 16 == index)) ||
         (effect == Effect::kWritesAndReads && argument / 16 == index);
}

// Each entry is four numbers: start, length, target and depth. A number has six bits in each of its
// bytes, highest first, and the seventh says that more follow.
void Bytecode::AddHandlers(std::span<const uint8_t> table) {
  std::vector<uint32_t> numbers = {0};
  for (const uint8_t byte : table) {
    numbers.back() = (numbers.back() << 6) | (byte & 63U);
    if ((byte & 64U) == 0) numbers.push_back(0);
  }
  for (size_t i = 0; i + 4 <= numbers.size(); i += 4)
    handlers_.push_back({numbers[i], numbers[i] + numbers[i + 1], numbers[i + 2]});
}

std::optional<Bytecode> Bytecode::Of(const Object* code) {
  const Layout& layout = py.layout;
  const auto* opcodes = std::ranges::find(kOpcodes, layout.minor, &Opcodes::minor);
  const std::span words =
      layout.code_bytes
          ? BytesIn(Member(code, *layout.code_bytes))
          : std::span(reinterpret_cast<const uint8_t*>(code) + *layout.code_instructions,
                      size_of::kInstruction * LengthOf(code));
  if (opcodes == kOpcodes.end() || words.empty() || words.size() > kLongestBytecode)
    return std::nullopt;
  Bytecode result;
  uint32_t upper = 0;
  for (uint32_t at = 0; size_of::kInstruction * at < words.size();) {
    const uint8_t opcode = words[size_of::kInstruction * at];
    const Instruction each{at, at + 1 + static_cast<uint32_t>(opcodes->caches[opcode] - 'a'),
                           (upper << 8) | words[(size_of::kInstruction * at) + 1],
                           static_cast<Effect>(opcodes->effects[opcode])};
    if (each.effect == Effect::kUnknown) return std::nullopt;
    if (each.effect == Effect::kSetsHandler)
      result.handlers_.push_back({at, *each.Target(), *each.Target()});
    upper = each.effect == Effect::kExtendsArgument ? each.argument : 0;
    result.instructions_.push_back(each);
    at = each.next;
  }
  if (layout.code_handlers) result.AddHandlers(BytesIn(Member(code, *layout.code_handlers)));
  return result;
}

size_t Bytecode::IndexAt(uint32_t offset) const {
  return std::ranges::upper_bound(instructions_, offset, {}, &Instruction::offset) -
         instructions_.begin() - 1;
}

bool Bytecode::MayRead(Variable variable, uint32_t offset) const {
  std::vector<bool> seen(instructions_.size());
  std::vector<size_t> waiting = {IndexAt(offset)};
  const auto go_to = [&](uint32_t target) {
    const size_t index = IndexAt(target);
    if (!seen[index]) waiting.push_back(index);
    seen[index] = true;
  };
  // The instruction that is running may have written the variable already, so it ends no path.
  for (bool is_running = true; !waiting.empty(); is_running = false) {
    const Instruction& each = instructions_[waiting.back()];
    waiting.pop_back();
    for (const Handler& handler : handlers_) {
      if (handler.begin <= each.offset && each.offset < handler.end) go_to(handler.target);
    }
    if (each.Writes(variable) && !is_running) continue;
    if (each.Reads(variable)) return true;
    if (const auto target = each.Target()) go_to(*target);
    const bool goes_on = each.effect != Effect::kLeaves && each.effect != Effect::kJumpsForward &&
                         each.effect != Effect::kJumpsBack && each.effect != Effect::kJumpsTo;
    if (goes_on) go_to(each.next);
  }
  return false;
}

std::optional<uint32_t> Bytecode::LastUse(Variable variable, uint32_t offset) const {
  std::optional<std::pair<int, uint32_t>> best;
  for (const Instruction& each : instructions_) {
    const bool reads = each.Reads(variable);
    if (!reads && !each.Writes(variable)) continue;
    const std::pair use((reads ? 2 : 0) + (each.offset <= offset ? 1 : 0), each.offset);
    best = std::max(best.value_or(use), use);
  }
  return best ? std::optional(best->second) : std::nullopt;
}

}  // namespace whoholds::hooks::python
