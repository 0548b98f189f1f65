// The text of source lines. A file is quoted only if it is the one that ran, and always masked.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "analysis/model.h"
#include "platform/file_stamp.h"
#include "recording/format/privacy_format.h"
#include "recording/reader.h"
#include "recording/secrets/source_text.h"

namespace whoholds::analysis {

class Run;

using NumberedLines = std::map<int, std::string>;
// By a file's path, and a name for the state of it that ran. That name is empty for a recording
// without stamps.
using QuotedLines = std::map<std::pair<std::string, std::string>, NumberedLines>;

// "a.py, b.py, c.py and 4 more"
std::string ListOfNames(const std::set<std::string>& paths);

// Of a regular file on this machine.
platform::FileStamp StampOf(const std::string& path);

// Nothing for a recording that was made before they had one.
std::optional<recording::PrivacyRecord> PrivacyOf(const recording::Recording& image);

// A file that a stack passes through.
struct SourceFile {
  const recording::Recording* image = nullptr;
  std::string path;
  std::string module;  // The one whose debug information names it; empty for Python.
};

struct ScriptCopy {
  platform::FileStamp stamp;
  recording::SourceText text;
};

// The Python files that a command names, as they are now. People edit a script while it runs.
std::vector<ScriptCopy> CopyScripts(const std::vector<std::string>& command);

class Sources {
 public:
  explicit Sources(const Run& run) : run_(run) {}

  // Takes the lines that an earlier report quoted, since their files may have changed or be
  // elsewhere.
  void Restore(const QuotedLines& lines) { quoted_ = lines; }
  void Restore(const std::vector<ScriptCopy>& scripts) { scripts_ = scripts; }
  // What to keep for later reports: all that was quoted, and the user's Python lines on any stack.
  QuotedLines LinesToKeep();

  // Empty if it is not to be had.
  std::string Quote(const SourceFile& file, int line);
  NumberedLines QuoteMatches(const SourceFile& file,
                             absl::FunctionRef<bool(std::string_view)> matches);

  // Names the user's files that Quote had to leave out.
  std::optional<Coverage> Gap() const;

 private:
  struct Version {
    std::string name;
    platform::FileStamp stamp;  // Of the file, or of its module.
    recording::PrivacyRecord privacy;
  };

  Version VersionOf(const SourceFile& file);
  const recording::SourceText* TextOf(const SourceFile& file, const Version& version);
  const std::string* Find(const SourceFile& file, int line);

  const Run& run_;
  std::map<const recording::Recording*, std::map<std::string, platform::FileStamp>> stamps_;
  std::map<QuotedLines::key_type, std::optional<recording::SourceText>> texts_;
  std::vector<ScriptCopy> scripts_;
  QuotedLines quoted_;
  std::set<std::string> changed_;
  std::set<std::string> unstamped_;
};

}  // namespace whoholds::analysis
