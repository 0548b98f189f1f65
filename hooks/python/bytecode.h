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

  // From the instruction that is running there, through every jump and every exception's handler.
  bool MayRead(Variable variable, uint32_t offset) const;
  // The last instruction before there that reads it. Else the last after, which a loop ran before,
  // and else the last that writes it.
  std::optional<uint32_t> LastUse(Variable variable, uint32_t offset) const;

 private:
  struct Instruction {
    uint32_t offset = 0;
    uint32_t next = 0;
    uint32_t argument = 0;
    Effect effect{};

    std::optional<uint32_t> Target() const;
    bool Reads(Variable variable) const;
    bool Writes(Variable variable) const;
  };
  struct Handler {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t target = 0;
  };

  void AddHandlers(std::span<const uint8_t> table);
  size_t IndexAt(uint32_t offset) const;

  std::vector<Instruction> instructions_;
  std::vector<Handler> handlers_;
};

}  // namespace whoholds::hooks::python
