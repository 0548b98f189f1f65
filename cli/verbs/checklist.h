// The list that `doctor` prints, and those of its checks that depend on the OS.
#pragma once

#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"
#include "report/text/text.h"

namespace whoholds::cli {

// Prints each result as it comes, since importing torch takes seconds.
class Checklist {
 public:
  static void Pass(const std::string& subject, const std::string& detail) {
    Print("ok", subject, detail);
  }
  static void Note(const std::string& subject, const std::string& detail) {
    Print("note", subject, detail);
  }

  void Fail(const std::string& subject, const std::string& detail, const std::string& remedy) {
    ++failures_;
    Print("FAIL", subject, detail);
    Print("", "", "To mend it: " + remedy);
  }

  int failures() const { return failures_; }

 private:
  static void Print(const char* mark, const std::string& subject, const std::string& detail) {
    absl::PrintF("%-4s  %-16s  %s\n", mark, subject, report::Printable(detail));
    std::fflush(stdout);
  }

  int failures_ = 0;
};

// The interpreter's name on PATH.
extern const char* const kUsualPython;

// "Linux 6.1.0, x86_64"
std::string DescribeSystem();
void CheckSystem(Checklist& list);
bool HasNvidiaDriver();

}  // namespace whoholds::cli
