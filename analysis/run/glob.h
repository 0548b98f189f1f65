// Shell patterns, in which "*" matches slashes too and a backslash escapes nothing.
#pragma once

namespace whoholds::analysis {

bool MatchesGlob(const char* pattern, const char* text);

}  // namespace whoholds::analysis
