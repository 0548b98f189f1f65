#include "recording/secrets/shapes.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>

#include "recording/secrets/vocabulary.h"

namespace whoholds::recording {
namespace {

constexpr size_t kLongestText = 200;
constexpr size_t kMostDigits = 8;        // A date has as many, and a telephone's number more.
constexpr size_t kMostDigitsInARow = 5;  // Inside a text.
constexpr size_t kLongestAbbreviation = 3;

size_t CountWhile(std::string_view text, bool (*test)(char)) {
  return std::ranges::find_if_not(text, test) - text.begin();
}

// Takes a number, one word of "parseHTTPHeader", or any other character.
std::string_view TakePiece(std::string_view& text) {
  size_t size = std::max<size_t>(CountWhile(text, IsNumeral), 1);
  if (IsLetter(text[0])) {
    const size_t upper = CountWhile(text, IsUpper);
    const size_t lower = CountWhile(text.substr(upper), IsLower);
    size = upper > 1 && lower > 0 ? upper - 1 : upper + lower;
  }
  const std::string_view piece = text.substr(0, size);
  text.remove_prefix(size);
  return piece;
}

// The longer a word is, the more of it must be vowels: "lstm", "strength", "landmarks".
bool IsEasyToSay(std::string_view word) {
  constexpr std::array<size_t, 16> kFewestVowels = {0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5};
  const auto vowels = static_cast<size_t>(
      std::ranges::count_if(word, [](char c) { return IsAmong(c, "aeiouyAEIOUY"); }));
  return word.size() < kFewestVowels.size() && vowels >= kFewestVowels[word.size()];
}

// Whether letters and digits without a separator read as words. Random ones fall into many scraps.
bool ReadsAsWords(std::string_view part, bool may_mix_in_digits) {
  constexpr size_t kMostScraps = 2;
  constexpr size_t kLongestAcronym = 4;
  const bool has_lower = std::ranges::any_of(part, IsLower);
  const bool is_mixed = !may_mix_in_digits && std::ranges::any_of(part, IsNumeral);
  size_t scraps = 0;
  while (!part.empty()) {
    const std::string_view word = TakePiece(part);
    if (IsNumeral(word[0])) continue;
    if (word.size() <= kLongestAbbreviation) {
      // By chance, a random text is full of common words of two letters.
      scraps += word.size() < kLongestAbbreviation || !IsCommonWord(word) ? 1 : 0;
      continue;
    }
    const bool shouts = has_lower && IsUpper(word.back()) && word.size() > kLongestAcronym;
    if ((is_mixed || shouts || !IsEasyToSay(word)) && !IsCommonWord(word)) return false;
  }
  return scraps <= kMostScraps;
}

bool HasOnlyWords(std::string_view text, std::string_view separators, bool may_mix_in_digits) {
  if (text.empty() || text.size() > kLongestText) return false;
  for (size_t at = 0; at < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, at), text.size());
    const std::string_view part = text.substr(at, end - at);
    if (!std::ranges::all_of(part, [](char c) { return IsLetter(c) || IsNumeral(c); }) ||
        !ReadsAsWords(part, may_mix_in_digits)) {
      return false;
    }
    at = end + 1;
  }
  return true;
}

// The items of a list, and a port, are counted by themselves.
bool HasFewDigits(std::string_view text) {
  size_t total = 0;
  size_t in_a_row = 0;
  return std::ranges::all_of(text, [&](char c) {
    in_a_row = IsNumeral(c) ? in_a_row + 1 : 0;
    total = IsAmong(c, ",:") ? 0 : total + (IsNumeral(c) ? 1 : 0);
    return in_a_row <= kMostDigitsInARow && total <= kMostDigits;
  });
}

// "--api-key" and "API_KEY" both end in "apikey".
bool EndsInOneOf(std::string_view name, std::initializer_list<std::string_view> endings) {
  constexpr size_t kEnough = 24;
  std::string end;
  for (const char c : name.substr(name.size() - std::min(name.size(), kEnough))) {
    if (IsLetter(c)) end += static_cast<char>(c | 0x20);
  }
  return std::ranges::any_of(endings, [&](std::string_view each) { return end.ends_with(each); });
}

}  // namespace

bool IsHarmlessNumber(std::string_view text) {
  constexpr size_t kMostDigitsIfRound = 12;
  const auto take_digits = [&](std::string_view after) {
    if (!text.empty() && IsAmong(text[0], after)) text.remove_prefix(1);
    const std::string_view digits = text.substr(0, CountWhile(text, IsNumeral));
    text.remove_prefix(digits.size());
    return digits;
  };
  const std::string_view whole = take_digits("+-");
  const std::string_view fraction = take_digits(".");
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    if (take_digits("+-").size() > 3) return false;
  }
  if (!text.empty() || whole.size() + fraction.size() == 0) return false;
  if (whole.size() + fraction.size() <= kMostDigits) return true;
  if (!fraction.empty()) return whole.size() <= 1;
  if (whole.size() > kMostDigitsIfRound) return false;
  uint64_t value = 0;
  for (const char digit : whole) value = (value * 10) + static_cast<uint64_t>(digit - '0');
  return value % 1000 == 0 || value % 1024 == 0;
}

bool IsPlain(std::string_view text) {
  if (IsHarmlessNumber(text)) return true;
  if (text.size() > kLongestText || !HasFewDigits(text)) return false;
  const size_t size = text.size();
  const bool has_word = std::ranges::any_of(text, IsLetter);
  // Too few characters to be a secret. Each common word allows one more, as in "Llama-8B-Q4_K_M".
  size_t allowed = kLongestAbbreviation;
  size_t strange = 0;
  while (!text.empty()) {
    const std::string_view piece = TakePiece(text);
    const char first = piece[0];
    if (IsLetter(first) && IsCommonWord(piece)) {
      if (NamesSecret(piece) && piece.size() < size) return false;  // As in "test-key-123".
      allowed += piece.size() >= kLongestAbbreviation ? 1 : 0;
    } else if (IsLetter(first)) {
      if (piece.size() > kLongestAbbreviation) return false;
      strange += piece.size();
    } else if (!IsNumeral(first) && !IsAmong(first, " _.-/:,=")) {
      // These turn a common word into a password.
      if (has_word && !IsAmong(first, "()[]{}<>%*+|;\\'\"")) return false;
      ++strange;
    }
  }
  return strange <= allowed;
}

bool IsName(std::string_view text, std::string_view separators) {
  return HasFewDigits(text) && HasOnlyWords(text, separators, false);
}

bool IsPathName(std::string_view text) {
  constexpr size_t kDigitsOfACard = 13;
  const size_t drive = text.size() > 2 && text[1] == ':' && IsAmong(text[2], "/\\") ? 2 : 0;
  size_t digits = 0;
  return HasOnlyWords(text.substr(drive), "_.-/\\+~*", true) &&
         std::ranges::all_of(text, [&](char c) {
           digits = IsNumeral(c) ? digits + 1 : IsLetter(c) || c == '/' ? 0 : digits;
           return digits < kDigitsOfACard;
         });
}

bool IsFileOrModelName(std::string_view text) {
  constexpr std::string_view kExtensions =
      " arrow bin c cc ckpt cpp csv cu dat db dll exe gguf gz h h5 hdf5 html ini ipynb jpeg jpg"
      " json jsonl log md mp3 mp4 npy npz o onnx parquet pb pickle pkl png pt pth py safetensors"
      " sh so sqlite tar toml tsv txt wav xml xz yaml yml zip zst ";
  if (!IsPathName(text)) return false;
  const size_t dot = text.rfind('.');
  if (dot != text.npos &&
      kExtensions.find(" " + std::string(text.substr(dot + 1)) + " ") != std::string_view::npos) {
    return true;
  }
  const std::string_view model = text.substr(text.find('/') + 1);
  return model.size() > kLongestAbbreviation && IsLetter(model[0]) && IsPlain(model);
}

bool NamesPathOrModel(std::string_view name) {
  return EndsInOneOf(
      name, {"arch",      "checkpoint", "ckpt",     "config",  "dataset",   "dir",
             "directory", "file",       "filename", "folder",  "load",      "model",
             "modelid",   "modelname",  "module",   "open",    "out",       "output",
             "path",      "pretrained", "repoid",   "runname", "tokenizer", "datasetname"});
}

bool NamesSecret(std::string_view name) {
  return EndsInOneOf(name,
                     {"auth", "authorization", "cookie", "cvv", "key", "otp", "pass", "passcode",
                      "passphrase", "passwd", "password", "pin", "pw", "pwd", "secret", "token"});
}

}  // namespace whoholds::recording
