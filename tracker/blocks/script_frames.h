// An interpreter's frames, as a hook reads them for the tracker.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace whoholds::tracker {

// It is called inside RunExclusive, so it may take no lock.
class ScriptFrames {
 public:
  struct Frame {
    const void* code = nullptr;
    uint64_t code_key = 0;  // Differs between functions, even where an address is reused.
    uint32_t position = 0;
    bool entry = false;
  };
  struct Function {
    std::string name;
    std::string file;
    std::string owner{};  // The class of a method, where the interpreter tells it.
  };

  // Innermost first. Returns the count.
  virtual size_t Walk(std::span<Frame> out) = 0;
  virtual Function FunctionOf(const Frame& frame) = 0;
  virtual uint32_t LineOf(const Frame& frame) = 0;

 protected:
  ~ScriptFrames() = default;
};

}  // namespace whoholds::tracker
