#include "report/text/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <optional>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

namespace whoholds::report {
namespace {

struct Character {
  char32_t code;
  size_t length;
};

std::optional<Character> DecodeFirst(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  if (lead < 0x80) return Character{lead, 1};
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > bytes.size()) return std::nullopt;
  char32_t code = lead & (0x7FU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(bytes[i]);
    if ((next & 0xC0U) != 0x80) return std::nullopt;
    code = code << 6U | (next & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kLeastOfLength = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kLeastOfLength[length] || code > 0x10FFFF || surrogate) return std::nullopt;
  return Character{code, length};
}

bool IsControl(char32_t code) {
  const bool separates_or_reorders =
      (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || separates_or_reorders;
}

std::string Escape(std::string_view bytes, bool keep_controls) {
  // Nearly all text is plain ASCII from start to end.
  const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~'; };
  std::string text(bytes.begin(), std::ranges::find_if_not(bytes, is_plain));
  bytes.remove_prefix(text.size());
  while (!bytes.empty()) {
    const std::optional<Character> character = DecodeFirst(bytes);
    const std::string_view piece = bytes.substr(0, character ? character->length : 1);
    if (character && (keep_controls || !IsControl(character->code))) {
      text += piece;
    } else {
      for (const char byte : piece) {
        absl::StrAppendFormat(&text, "\\x%02x", static_cast<unsigned char>(byte));
      }
    }
    bytes.remove_prefix(piece.size());
  }
  return text;
}

}  // namespace

std::string ValidUtf8(std::string_view bytes) { return Escape(bytes, /*keep_controls=*/true); }

std::string Printable(std::string_view bytes) { return Escape(bytes, /*keep_controls=*/false); }

std::string EscapeHtml(std::string_view bytes) {
  return absl::StrReplaceAll(
      Printable(bytes),
      {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

}  // namespace whoholds::report
