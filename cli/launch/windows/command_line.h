// A Windows program gets its arguments as one line, which it splits by rules of its own.
#pragma once

#include <span>
#include <string>

namespace whoholds::cli {

// The line that the C runtime splits into these words.
std::wstring JoinWords(std::span<const std::string> words);

// The last `count` words of our own line, exactly as they were typed.
std::wstring OwnLastWords(size_t count);

}  // namespace whoholds::cli
