#include "analysis/run/glob.h"

#include <cstring>

namespace whoholds::analysis {
namespace {

// If the pattern's first element matches the letter, what follows that element; else null.
const char* MatchOne(const char* pattern, char letter) {
  if (*pattern == '[' && pattern[1] != 0) {
    const bool negated = pattern[1] == '!' || pattern[1] == '^';
    const char* at = pattern + (negated ? 2 : 1);
    // A "]" that comes first is a member.
    if (const char* end = *at != 0 ? std::strchr(at + 1, ']') : nullptr) {
      bool found = false;
      while (at < end) {
        const char* last = at[1] == '-' && at + 2 < end ? at + 2 : at;
        found |= *at <= letter && letter <= *last;
        at = last + 1;
      }
      return found != negated ? end + 1 : nullptr;
    }
  }
  // Recordings have forward slashes, and people here type the others.
  const bool matches = *pattern == '?' || *pattern == letter || (*pattern == '\\' && letter == '/');
  return matches ? pattern + 1 : nullptr;
}

}  // namespace

// The system's PathMatchSpec has no brackets, and splits a pattern at semicolons.
bool MatchesGlob(const char* pattern, const char* text) {
  const char* after_star = nullptr;
  const char* retry = nullptr;
  while (*text != 0) {
    if (*pattern == '*') {
      after_star = ++pattern;
      retry = text;
    } else if (const char* rest = MatchOne(pattern, *text)) {
      pattern = rest;
      ++text;
    } else if (after_star != nullptr) {
      pattern = after_star;
      text = ++retry;
    } else {
      return false;
    }
  }
  return pattern[std::strspn(pattern, "*")] == 0;
}

}  // namespace whoholds::analysis
