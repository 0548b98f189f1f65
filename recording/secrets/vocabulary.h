// The everyday words of programs and models, which tell a reader much and a thief nothing.
#pragma once

#include <string_view>

namespace whoholds::recording {

// `word` has only ASCII letters, in either case. Its plural counts too.
bool IsCommonWord(std::string_view word);

}  // namespace whoholds::recording
