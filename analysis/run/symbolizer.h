// Turns native addresses into functions, inlined frames and lines, with libdw or DbgHelp.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "analysis/model.h"
#include "recording/reader.h"

namespace whoholds::analysis {

// Whether the module's file is still the one that the program ran.
bool IsUnchanged(const recording::Module& module);

class Symbolizer {
 public:
  Symbolizer();
  ~Symbolizer();

  // The frames at a return address, innermost first; never none. A module that is gone, or was
  // rebuilt since the run, gives the bare address.
  const std::vector<Frame>& Resolve(const recording::Module& module, uint64_t address,
                                    bool with_lines);

 private:
  class Image;

  std::map<std::tuple<std::string, uint64_t, uint64_t>, std::unique_ptr<Image>> images_;
};

}  // namespace whoholds::analysis
