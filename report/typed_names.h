// Turns a holder's path into what the user would type.

#pragma once

#include <string>

namespace whoholds::report {

// "model.layers[0]" for "main() local model -> .layers -> [0] -> Linear", and "Batch.origin" for
// "Batch -> .origin". It ends where a step cannot be typed. Empty if the first cannot.
std::string ExpressionOf(const std::string& path);
// Its first name alone, if that is a variable.
std::string VariableOf(const std::string& path);
// The expression without the item that it ends in: "model.layers".
std::string ContainerOf(const std::string& path);

}  // namespace whoholds::report
