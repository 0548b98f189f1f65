// Makes the watched program's strings, which may hold any bytes, harmless to show.
#pragma once

#include <string>
#include <string_view>

namespace whoholds::report {

// Spells each byte that is not part of well-formed UTF-8 as \xNN.
std::string ValidUtf8(std::string_view bytes);

// Also spells out control characters and those that reorder text, so that the result can neither
// command a terminal nor start a line.
std::string Printable(std::string_view bytes);

// Printable, and fit for an element's text or a quoted attribute.
std::string EscapeHtml(std::string_view bytes);

}  // namespace whoholds::report
