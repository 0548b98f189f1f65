#include "analysis/run/glob.h"

#include <fnmatch.h>

namespace whoholds::analysis {

bool MatchesGlob(const char* pattern, const char* text) {
  return fnmatch(pattern, text, FNM_NOESCAPE) == 0;
}

}  // namespace whoholds::analysis
