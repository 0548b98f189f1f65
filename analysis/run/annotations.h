// What the program said through the API, by stack: scopes, labels and owners.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "recording/reader.h"

namespace whoholds::analysis {

struct Annotation {
  std::vector<std::string> scopes;  // Outermost first.
  bool copies_are_intended = false;
  // Of the blocks that the stack allocated, or copied into.
  std::vector<std::string> labels;
  std::vector<std::string> owners;
};
using Annotations = std::map<recording::StackId, Annotation>;

// `inherited` is of the recording that this one forked from.
Annotations ReadAnnotations(const recording::Recording& image, Annotations inherited);

// "Cache::rows -> 'embeddings'", from either part or both.
std::string DeclaredPath(const std::string& owner, const std::string& label);

}  // namespace whoholds::analysis
