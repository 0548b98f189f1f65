// A notebook's cells, which stand in reports as files named "<cell 4>".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "recording/reader.h"

namespace whoholds::analysis {

// Gives its functions those names for files.
void NameCells(recording::Recording& image);

// "cell 4", or nothing for any other file.
std::optional<std::string_view> CellOf(std::string_view file);

// It was masked when it was recorded. Nothing if the recording has no such cell.
std::optional<std::string> LineOfCell(const recording::Recording& image, std::string_view file,
                                      int line);

}  // namespace whoholds::analysis
