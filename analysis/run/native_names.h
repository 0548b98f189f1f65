// Answers the requests for names in native snapshots, from symbols and debug information.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "analysis/run/module_data.h"
#include "analysis/run/symbolizer.h"
#include "recording/reader.h"

namespace whoholds::analysis {

class NativeNames {
 public:
  NativeNames();
  ~NativeNames();

  // "global cache", "stack of Load()", "Node", "Node.next". Any other text is its own
  // answer.
  std::string Answer(const std::string& text);

 private:
  ModuleData& DataOf(const recording::Module& module);

  Symbolizer symbolizer_;
  std::map<std::tuple<std::string, uint64_t, uint64_t>, std::unique_ptr<ModuleData>> modules_;
};

// Replaces each request in the snapshots with its answer.
void NameNativeHolders(recording::Recording& recording);

}  // namespace whoholds::analysis
