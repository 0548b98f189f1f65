// Tells harmless texts by their shape alone.
#pragma once

#include <string_view>

namespace whoholds::recording {

constexpr bool IsLower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool IsLetter(char c) { return IsLower(c) || IsUpper(c); }
constexpr bool IsNumeral(char c) { return c >= '0' && c <= '9'; }
constexpr bool IsInIdentifier(char c) { return IsLetter(c) || IsNumeral(c) || c == '_'; }
constexpr bool IsAmong(char c, std::string_view set) { return set.find(c) != set.npos; }

// "512", "-0.5", "3e-4" or "1073741824", but not one that could be a card's or an account's.
bool IsHarmlessNumber(std::string_view text);

// Made of common words, short numbers and hardly anything else: "cuda:0", "rb",
// "bert-base-uncased".
bool IsPlain(std::string_view text);

// Shaped as people name things: "layers.10.q_proj.weight", but not "hunter2" or "Zq8LmX3v".
bool IsName(std::string_view text, std::string_view separators);

// The same, for a text that is known to name a file, a module or a model: "acme/helper7b".
bool IsPathName(std::string_view text);
// Such a name that shows what it is, by its extension or by the model that it ends in.
bool IsFileOrModelName(std::string_view text);

// What the name of an option, a variable or a function says of the value that follows it.
bool NamesPathOrModel(std::string_view name);
// Only for the secrets that look harmless, such as a PIN.
bool NamesSecret(std::string_view name);

}  // namespace whoholds::recording
