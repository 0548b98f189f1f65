#include "recording/secrets/values.h"

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

#include "recording/secrets/shapes.h"

namespace whoholds::recording {
namespace {

struct Learnt {
  std::vector<std::string> secrets;
  std::string path;
};

// A pointer, so that it has no constructor, and hooks can use it after every destructor.
Learnt* learnt = nullptr;
bool shows_all_keys = false;

bool HoldsLearntSecret(std::string_view text) {
  return learnt != nullptr && std::ranges::any_of(learnt->secrets, [&](const std::string& each) {
           return text.find(each) != text.npos;
         });
}

// A URL's scheme, or the folder that a path would be in.
std::string_view HarmlessStartOf(std::string_view value, const PathTest& exists) {
  constexpr size_t kMostFolders = 16;
  if (const size_t scheme = value.find("://"); scheme != value.npos)
    return IsName(value.substr(0, scheme), "+") ? value.substr(0, scheme + 3) : "";
  std::string_view start;
  for (size_t count = 0, slash = 0; count < kMostFolders; ++count) {
    slash = value.find('/', slash + 1);
    if (slash == value.npos || !IsExistingPath(value.substr(0, slash), exists)) break;
    start = value.substr(0, slash + 1);
  }
  return start;
}

}  // namespace

void LearnSecrets(const char* const* environment) {
  constexpr size_t kShortestValue = 8;  // A shorter one would be found by chance.
  delete std::exchange(learnt, new Learnt);
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const size_t equals = entry.find('=');
    if (equals == entry.npos) continue;
    const std::string_view name = entry.substr(0, equals);
    const std::string_view value = entry.substr(equals + 1);
    if (name == "PATH") learnt->path = value;
    if (value.size() >= kShortestValue && NamesSecret(name) && name != "PWD" && name != "OLDPWD")
      learnt->secrets.emplace_back(value);
  }
}

void ShowAllKeys(bool show) { shows_all_keys = show; }
bool AreAllKeysShown() { return shows_all_keys; }

bool IsHarmlessKey(std::string_view key) {
  // Unlike an option's value, a key that is a longer number is likely to be somebody's.
  constexpr size_t kLongestNumber = 5;
  if (shows_all_keys) return true;
  if (key.size() > kLongestNumber && std::ranges::all_of(key, IsNumeral)) return false;
  return (IsName(key, "_.") || IsPlain(key) || IsFileOrModelName(key)) && !HoldsLearntSecret(key);
}

bool IsHarmlessThreadName(std::string_view name) {
  return shows_all_keys || (IsName(name, "_.-: ()<>") && !HoldsLearntSecret(name));
}

bool IsExistingPath(std::string_view text, const PathTest& exists) {
  constexpr size_t kLongestPath = 4095;
  // On Windows, asking about \\server\x would contact that server.
  const bool is_remote = text.size() > 1 && IsAmong(text[0], "/\\") && IsAmong(text[1], "/\\");
  return !text.empty() && text.size() <= kLongestPath && !is_remote && !IsAmong('\0', text) &&
         exists(std::string(text));
}

bool IsProgramOnPath(std::string_view word, const PathTest& exists) {
  if (learnt == nullptr || IsAmong('/', word) || !IsPathName(word)) return false;
  for (std::string_view rest = learnt->path; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    if (folder.starts_with('/') && exists(std::string(folder).append("/").append(word)))
      return true;
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
  }
  return false;
}

std::string MaskValue(std::string_view name, std::string_view value, const PathTest& exists) {
  const bool is_secret = NamesSecret(name) && !value.empty();
  const bool looks_harmless =
      IsPlain(value) || IsFileOrModelName(value) || (NamesPathOrModel(name) && IsPathName(value));
  if ((looks_harmless && !is_secret) || IsExistingPath(value, exists)) return std::string(value);
  return std::string(is_secret ? "" : HarmlessStartOf(value, exists)).append(kMask);
}

std::string WithoutLearntSecrets(std::string text) {
  if (learnt == nullptr) return text;
  for (const std::string& secret : learnt->secrets) {
    for (size_t at = 0; (at = text.find(secret, at)) != text.npos; at += kMask.size())
      text.replace(at, secret.size(), kMask);
  }
  return text;
}

}  // namespace whoholds::recording
