// Masks a command word by word, and looks into the scripts that it gives a shell or Python.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "recording/secrets/secrets.h"
#include "recording/secrets/shapes.h"
#include "recording/secrets/source_text.h"
#include "recording/secrets/values.h"

namespace whoholds::recording {
namespace {

constexpr int kMostNestedScripts = 3;

enum class Interpreter : uint8_t { kNone, kPython, kShell };

Interpreter InterpreterNamed(std::string_view path) {
  std::string_view name = path.substr(path.find_last_of("/\\") + 1);
  name = name.substr(0, name.find_first_of(".0123456789"));
  if (name == "python" || name == "pythonw" || name == "pypy") return Interpreter::kPython;
  const bool is_shell = name == "sh" || name == "bash" || name == "dash" || name == "zsh" ||
                        name == "ksh" || name == "ash" || name == "cmd";
  return is_shell ? Interpreter::kShell : Interpreter::kNone;
}

// "-c" in "-c", "-ec" or cmd's "/c".
bool IsSwitch(std::string_view word, char letter) {
  return word.size() > 1 && IsAmong(word[0], "-/") && word.back() == letter &&
         std::ranges::all_of(word.substr(1), IsLetter);
}

// After one dash a value may follow without a break, as in -pWORD.
bool IsOptionOrVariable(std::string_view name) {
  if (name.starts_with('-') && !name.starts_with("--")) return IsPlain(name);
  return IsName(name, "-_.+") || IsPlain(name);
}

// $1, $NAME or "${NAME}", as the script has it.
bool IsShellVariable(std::string_view word) {
  if (word.size() > 2 && word.front() == '"' && word.back() == '"')
    word = word.substr(1, word.size() - 2);
  return word.starts_with('$') && (word.size() <= 2 || IsName(word.substr(1), "_{}"));
}

// Is given the words of one command or script in order.
class WordMasker {
 public:
  WordMasker(const PathTest& exists, int depth) : exists_(exists), depth_(depth) {}

  std::string Next(const std::string& word) {
    const bool is_script = interpreter_ != Interpreter::kNone && IsSwitch(last_, 'c') &&
                           word.find_first_of(" \n(;=") != std::string::npos;
    std::string masked = !is_script                             ? Argument(word)
                         : interpreter_ == Interpreter::kPython ? PythonScript(word)
                                                                : ShellScript(word);
    // An interpreter's own options end at the first word that is neither one nor one's value.
    const bool is_own = word.starts_with('-') || IsSwitch(word, 'c') || last_ == "-X" ||
                        last_ == "-W" || last_ == "-o";
    if (is_script || !is_own || IsSwitch(last_, 'm'))
      interpreter_ = is_script ? Interpreter::kNone : InterpreterNamed(word);
    last_ = word;
    return masked;
  }

  std::string ShellScript(std::string_view script) const {
    constexpr std::string_view kBreaks = " \t\n;&|()<>`";
    if (depth_ == kMostNestedScripts) return std::string(kMask);
    WordMasker inner(exists_, depth_ + 1);
    std::string masked;
    for (size_t at = 0; at < script.size();) {
      if (IsAmong(script[at], kBreaks)) {
        masked += script[at++];
        continue;
      }
      const size_t begin = at;
      std::string word;
      for (char quote = 0; at < script.size() && (quote != 0 || !IsAmong(script[at], kBreaks));) {
        const char c = script[at++];
        if (quote == 0 ? IsAmong(c, "'\"") : c == quote) {
          quote = quote == 0 ? c : '\0';
        } else {
          // Before a letter, a backslash is more likely a part of a path on Windows.
          const bool escapes =
              c == '\\' && quote != '\'' && at < script.size() && !IsInIdentifier(script[at]);
          word += escapes ? script[at++] : c;
        }
      }
      const std::string_view written = script.substr(begin, at - begin);
      const std::string shown = inner.Next(word);
      if (shown == word || IsShellVariable(written)) {
        masked += written;
      } else {
        masked += IsAmong(' ', shown) ? "'" + shown + "'" : shown;
      }
    }
    return masked;
  }

 private:
  std::string PythonScript(std::string_view script) const {
    const SourceText source(script, Language::kPython);
    std::string masked;
    for (size_t line = 1; line <= source.line_count(); ++line)
      masked.append(line > 1 ? "\n" : "").append(source.MaskedLine(line, exists_));
    return masked;
  }

  // What the last word says of the next.
  std::string_view NameOfValue() const {
    if (interpreter_ == Interpreter::kPython && IsSwitch(last_, 'm')) return "module";
    const bool is_name = !IsAmong('=', last_) && (last_.starts_with('-') || NamesSecret(last_));
    return is_name ? std::string_view(last_) : "";
  }

  std::string Argument(const std::string& word) const {
    const std::string_view name = NameOfValue();
    const std::string head = word.substr(0, word.find('='));
    const bool is_long_option = word.starts_with("--") && IsOptionOrVariable(head);
    if (NamesSecret(name) && !is_long_option) return MaskValue(name, word, exists_);
    if (head != word && IsOptionOrVariable(head))
      return head + "=" + MaskValue(head, std::string_view(word).substr(head.size() + 1), exists_);
    if (is_long_option) return word;
    std::string masked = MaskValue(name, word, exists_);
    if (masked == word || IsProgramOnPath(word, exists_)) return word;
    if (word.size() < 2 || word[0] != '-' || !IsLetter(word[1])) return masked;
    const bool is_path = IsExistingPath(std::string_view(word).substr(2), exists_);
    return is_path ? word : word.substr(0, 2).append(kMask);
  }

  const PathTest& exists_;
  int depth_;
  Interpreter interpreter_ = Interpreter::kNone;
  std::string last_;
};

}  // namespace

std::vector<std::string> MaskCommand(std::vector<std::string> command, const PathTest& exists) {
  // The program waits for this, and xargs may give it a hundred thousand words.
  int looks_left = 1000;
  const PathTest look = [&](const std::string& path) {
    looks_left = std::max(looks_left - 1, 0);
    return looks_left > 0 && exists(path);
  };
  WordMasker masker(look, 0);
  for (std::string& word : command) {
    std::string masked = masker.Next(word);
    // The first word names the program, unless that has written a title over its command.
    if (&word == command.data() && masked != word)
      masked = IsPathName(word) ? word : masker.ShellScript(word);
    word = WithoutLearntSecrets(std::move(masked));
  }
  return command;
}

}  // namespace whoholds::recording
