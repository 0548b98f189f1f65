// Whether any path through a function's bytecode reads a variable again.

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "hooks/python/api.h"
#include "hooks/python/layouts/opcodes.h"

namespace whoholds::hooks::python {

// Offsets count the interpreter's words of two bytes.
class Bytecode {
 public:
  struct Variable {
    uint32_t index = 0;  // Among the locals, or among the code's names for a script's global.
    bool is_global = false;
  };

  // Empty if it has an instruction that is not understood, as under a debugger.
  static std::optional<Bytecode> Of(const Object* code);

  size_t size() const { return instructions_.size(); }

  // From the instruction that is running there, through every jump and every exception's handler.
  bool MayRead(Variable variable, uint32_t offset) const;

  // The statement that last read or wrote it on the way to there: from that use to its end.
  struct Use {
    uint32_t begin = 0;
    uint32_t end = 0;
    bool is_last_on_every_path = false;
    bool is_last_in_loop = false;  // Any read after it is one that never leads back to there.
  };
  // Each takes a pass through the code.
  static constexpr size_t kMostUsesTried = 16;
  // Empty while that statement is still running.
  std::optional<Use> LastUse(Variable variable, uint32_t offset) const;

 private:
  struct Instruction {
    uint32_t offset = 0;
    uint32_t next = 0;
    uint32_t argument = 0;
    Effect effect{};
    uint32_t handler = 0;  // The innermost, or zero.

    std::optional<uint32_t> Target() const;
    bool Reads(Variable variable) const;
    bool Writes(Variable variable) const;
  };
  struct Paths {
    std::vector<size_t> reads;
    std::vector<bool> reached;  // By instruction, before the variable is written.
  };

  Paths Follow(Variable variable, std::vector<size_t> starts) const;
  void SetHandler(uint32_t begin, uint32_t end, uint32_t target);
  void AddHandlers(std::span<const uint8_t> table);
  size_t IndexAt(uint32_t offset) const;

  std::vector<Instruction> instructions_;
};

}  // namespace whoholds::hooks::python
