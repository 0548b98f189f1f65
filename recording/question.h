// How the library asks the command about a recording, and how the answer comes back:
//
//   whoholds answer QUESTION RECORDING [NAME[=VALUE]...]
#pragma once

#include <cstdint>

namespace whoholds::recording {

inline constexpr const char* kAnswerVerb = "answer";

inline constexpr const char* kAskReport = "report";  // With the options of whoholds_report.
inline constexpr const char* kAskCheck = "check";    // With time=, the check's beginning.
inline constexpr const char* kAskWho = "who";  // With block=, time=, and perhaps owner= and label=.

// The command's output ends in the text, a NUL, the JSON, a NUL, and this. If not, it is a message.
struct AnswerEnd {
  static constexpr uint64_t kMagic = 0x3172657773'6e61'77;

  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t text_size = 0;  // Both with their NUL.
  uint64_t json_size = 0;
  uint64_t was_refused = 0;  // The text then says what is wrong with an option.
  uint64_t magic = kMagic;
};

}  // namespace whoholds::recording
