#include "hooks/python/bytecode.h"

#include <algorithm>
#include <string_view>
#include <utility>

namespace whoholds::hooks::python {
namespace {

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

void Bytecode::SetHandler(uint32_t begin, uint32_t end, uint32_t target) {
  for (size_t i = IndexAt(begin); i < instructions_.size() && instructions_[i].offset < end; ++i)
    instructions_[i].handler = target;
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
    SetHandler(numbers[i], numbers[i] + numbers[i + 1], numbers[i + 2]);
}

std::optional<Bytecode> Bytecode::Of(const Object* code) {
  const Layout& layout = py.layout;
  const auto* opcodes = std::ranges::find(kOpcodes, layout.minor, &Opcodes::minor);
  const std::span words =
      layout.code_bytes
          ? BytesIn(Member(code, *layout.code_bytes))
          : std::span(reinterpret_cast<const uint8_t*>(code) + *layout.code_instructions,
                      size_of::kInstruction * LengthOf(code));
  if (opcodes == kOpcodes.end() || words.empty()) return std::nullopt;
  Bytecode result;
  uint32_t upper = 0;
  for (uint32_t at = 0; size_of::kInstruction * at < words.size();) {
    const uint8_t opcode = words[size_of::kInstruction * at];
    const Instruction each{at, at + 1 + static_cast<uint32_t>(opcodes->caches[opcode] - 'a'),
                           (upper << 8) | words[(size_of::kInstruction * at) + 1],
                           static_cast<Effect>(opcodes->effects[opcode])};
    if (each.effect == Effect::kUnknown) return std::nullopt;
    upper = each.effect == Effect::kExtendsArgument ? each.argument : 0;
    result.instructions_.push_back(each);
    at = each.next;
  }
  for (const Instruction& each : result.instructions_) {
    const uint32_t target = each.Target().value_or(0);
    if (each.effect == Effect::kSetsHandler) result.SetHandler(each.next, target, target);
  }
  if (layout.code_handlers) result.AddHandlers(BytesIn(Member(code, *layout.code_handlers)));
  return result;
}

size_t Bytecode::IndexAt(uint32_t offset) const {
  return std::ranges::upper_bound(instructions_, offset, {}, &Instruction::offset) -
         instructions_.begin() - 1;
}

// The first instruction may have written the variable already, so it ends no path.
Bytecode::Paths Bytecode::Follow(Variable variable, std::vector<size_t> starts) const {
  Paths paths{.reads = {}, .reached = std::vector<bool>(instructions_.size())};
  std::vector<size_t> waiting = std::move(starts);
  const auto go_to = [&](uint32_t target) {
    const size_t index = IndexAt(target);
    if (!paths.reached[index]) waiting.push_back(index);
    paths.reached[index] = true;
  };
  for (bool is_first = true; !waiting.empty(); is_first = false) {
    const size_t index = waiting.back();
    const Instruction& each = instructions_[index];
    waiting.pop_back();
    if (each.handler != 0) go_to(each.handler);
    if (each.Writes(variable) && !is_first) continue;
    if (each.Reads(variable)) paths.reads.push_back(index);
    if (const auto target = each.Target()) go_to(*target);
    const bool goes_on = each.effect != Effect::kLeaves && each.effect != Effect::kJumpsForward &&
                         each.effect != Effect::kJumpsBack && each.effect != Effect::kJumpsTo;
    if (goes_on) go_to(each.next);
  }
  return paths;
}

bool Bytecode::MayRead(Variable variable, uint32_t offset) const {
  return !Follow(variable, {IndexAt(offset)}).reads.empty();
}

// A use further on comes first, since it leads here only through a loop's last round.
std::optional<Bytecode::Use> Bytecode::LastUse(Variable variable, uint32_t offset) const {
  constexpr std::string_view kEndsOfStatement = "PSMTsR";
  const size_t here = IndexAt(offset);
  size_t tries = 0;
  for (size_t use = instructions_.size(); use-- > 0 && tries < kMostUsesTried;) {
    if (!instructions_[use].Reads(variable) && !instructions_[use].Writes(variable)) continue;
    ++tries;
    // In `x = a; f(x)`, one instruction ends a statement and begins the next.
    size_t end = use + (instructions_[use].Reads(variable) ? 1 : 0);
    while (end + 1 < instructions_.size() &&
           kEndsOfStatement.find(static_cast<char>(instructions_[end].effect)) ==
               std::string_view::npos)
      ++end;
    end = std::min(end, instructions_.size() - 1);
    if (use <= here && here <= end) return std::nullopt;
    const Paths paths = Follow(variable, {end});
    if (!paths.reached[here]) continue;
    constexpr Variable kNeverWritten{.index = UINT32_MAX};
    return Use{instructions_[use].offset, instructions_[end].offset, paths.reads.empty(),
               !Follow(kNeverWritten, paths.reads).reached[here]};
  }
  return std::nullopt;
}

}  // namespace whoholds::hooks::python
