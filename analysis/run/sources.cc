#include "analysis/run/sources.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/run/cells.h"
#include "analysis/run/paths.h"
#include "analysis/run/run.h"
#include "analysis/run/user_code.h"

namespace whoholds::analysis {
namespace {

using platform::FileStamp;
using recording::Language;

constexpr size_t kLongestSourceLine = 200;
constexpr uint64_t kLargestSource = 16 * kMiB;
constexpr size_t kMostNamedFiles = 3;

// A file that changed after the program began may have been read before that. One that debug
// information names is what was compiled if its module is the one that ran, and is no older.
bool IsTheOneThatRan(const SourceFile& file, const FileStamp& recorded, uint64_t program_started) {
  if (recorded == FileStamp{}) return false;
  const FileStamp now = StampOf(file.path);
  if (file.module.empty()) return now == recorded && now.changed <= program_started;
  return StampOf(file.module) == recorded && now != FileStamp{} &&
         now.modified <= recorded.modified &&
         now.changed <= std::max(recorded.changed, program_started);
}

// compile() takes any name for its code, so the file must also look like source.
std::optional<recording::SourceText> ReadSource(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(PathOf(path), error) > kLargestSource) return std::nullopt;
  std::ifstream stream(PathOf(path), std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(stream), {});
  std::optional<Language> language = recording::LanguageOf(path);
  const std::string first_line = text.substr(0, text.find('\n'));
  if (first_line.starts_with("#!") && absl::StrContains(first_line, "python"))
    language = Language::kPython;
  if (!language) return std::nullopt;
  return recording::SourceText(text, *language);
}

}  // namespace

std::string ListOfNames(const std::set<std::string>& paths) {
  std::vector<std::string> names;
  for (const std::string& path : paths) {
    if (names.size() < kMostNamedFiles) names.emplace_back(BaseName(path));
  }
  const size_t more = paths.size() - names.size();
  return absl::StrJoin(names, ", ") + (more > 0 ? absl::StrCat(" and ", more, " more") : "");
}

std::optional<recording::PrivacyRecord> PrivacyOf(const Recording& image) {
  const auto records = image.All<recording::PrivacyRecord>();
  return records.empty() ? std::nullopt : std::optional(records.back().record);
}

std::vector<ScriptCopy> CopyScripts(const std::vector<std::string>& command) {
  constexpr size_t kMostScripts = 8;
  std::vector<ScriptCopy> scripts;
  for (const std::string& word : command) {
    if (recording::LanguageOf(word) != Language::kPython || scripts.size() == kMostScripts)
      continue;
    const FileStamp stamp = StampOf(word);
    std::optional<recording::SourceText> text = ReadSource(word);
    if (text && StampOf(word) == stamp) scripts.push_back({stamp, *std::move(text)});
  }
  return scripts;
}

Sources::Version Sources::VersionOf(const SourceFile& file) {
  const std::optional<recording::PrivacyRecord> privacy = PrivacyOf(*file.image);
  if (!privacy) return {};
  // Each kernel has a cell 1.
  if (CellOf(file.path)) return {absl::StrCat(file.image->header.pid), {}, *privacy};
  FileStamp stamp;
  for (const Recording* at = file.image; at != nullptr; at = run_.ParentOf(*at)) {
    const auto [entry, is_new] = stamps_.try_emplace(at);
    std::map<std::string, FileStamp>& stamps = entry->second;
    if (is_new) {
      for (const auto& [record, tail] : at->All<recording::FileStampRecord>()) {
        const auto module = at->modules.find(record.module);
        stamps.emplace(module != at->modules.end()
                           ? module->second.path
                           : run_.PythonFrame(*at, {.code = record.code}).file,
                       record.stamp);
      }
    }
    const auto found = stamps.find(file.module.empty() ? file.path : file.module);
    if (found != stamps.end()) stamp = found->second;
  }
  // Two processes may have seen one state of a file, though only the later one ran it.
  const bool is_later = file.module.empty() && stamp.changed > privacy->program_started;
  return {absl::StrCat(stamp.inode, " ", stamp.changed, is_later ? " later" : "",
                       privacy->no_mask != 0 ? " unmasked" : ""),
          stamp, *privacy};
}

const recording::SourceText* Sources::TextOf(const SourceFile& file, const Version& version) {
  const auto script = std::ranges::find(scripts_, version.stamp, &ScriptCopy::stamp);
  if (script != scripts_.end() && script->stamp.changed <= version.privacy.program_started)
    return &script->text;
  const auto [entry, is_new] = texts_.try_emplace({file.path, version.name});
  std::optional<recording::SourceText>& text = entry->second;
  const auto ran = [&] {
    return IsTheOneThatRan(file, version.stamp, version.privacy.program_started);
  };
  if (is_new && ran()) {
    text = ReadSource(file.path);
    if (!ran()) text.reset();
  }
  return text ? &*text : nullptr;
}

const std::string* Sources::Find(const SourceFile& file, int line) {
  const Version version = VersionOf(file);
  NumberedLines& lines = quoted_[{file.path, version.name}];
  if (const auto kept = lines.find(line); kept != lines.end()) return &kept->second;
  const auto keep = [&](std::string text) {
    absl::StripAsciiWhitespace(&text);
    return &(lines[line] = text.substr(0, kLongestSourceLine));
  };
  for (const Recording* at = file.image; at != nullptr && CellOf(file.path);
       at = run_.ParentOf(*at)) {
    if (const auto text = LineOfCell(*at, file.path, line)) return keep(*text);
  }
  const recording::SourceText* source = TextOf(file, version);
  if (source == nullptr) return nullptr;
  const auto exists = [&](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::exists(PathOf(file.image->directory) / PathOf(path), ignored);
  };
  return keep(version.privacy.no_mask != 0 ? std::string(source->Line(line))
                                           : source->MaskedLine(line, exists));
}

std::string Sources::Quote(const SourceFile& file, int line) {
  if (line <= 0) return "";
  if (const std::string* text = Find(file, line)) return *text;
  const Frame frame{.file = file.path, .module = file.module, .python = file.module.empty()};
  if (run_.user_code().Has(frame) && recording::LanguageOf(file.path)) {
    const Version version = VersionOf(file);
    if (version.name.empty()) unstamped_.insert(file.path);
    // Compiled text may have a path and no file, and a program may be built on another machine.
    const bool was_there = file.module.empty() ? version.stamp != FileStamp{}
                                               : StampOf(file.module) == version.stamp &&
                                                     StampOf(file.path) != FileStamp{};
    if (!version.name.empty() && was_there) changed_.insert(file.path);
  }
  return "";
}

NumberedLines Sources::QuoteMatches(const SourceFile& file,
                                    absl::FunctionRef<bool(std::string_view)> matches) {
  const Version version = VersionOf(file);
  const recording::SourceText* source = TextOf(file, version);
  for (size_t line = 1; source != nullptr && line <= source->line_count(); ++line) {
    if (matches(source->Line(line))) Find(file, static_cast<int>(line));
  }
  NumberedLines lines = quoted_[{file.path, version.name}];
  std::erase_if(lines, [&](const auto& line) { return !matches(line.second); });
  return lines;
}

QuotedLines Sources::LinesToKeep() {
  for (const Recording* image : run_.images()) {
    absl::flat_hash_set<const Frame*> seen;
    for (const auto& [id, stack] : image->stacks) {
      for (const Frame& frame : run_.PythonFramesOf({image, id})) {
        if (frame.user && frame.line > 0 && seen.insert(&frame).second)
          Find({image, frame.file, ""}, frame.line);
      }
    }
  }
  QuotedLines lines = quoted_;
  std::erase_if(lines, [](const auto& file) { return file.second.empty(); });
  return lines;
}

std::optional<Coverage> Sources::Gap() const {
  if (changed_.empty() && unstamped_.empty()) return std::nullopt;
  return Coverage{"source lines", false,
                  !changed_.empty()
                      ? ListOfNames(changed_) + " changed or moved, and may not be what ran"
                      : "the recording cannot tell if " + ListOfNames(unstamped_) + " changed"};
}

}  // namespace whoholds::analysis
