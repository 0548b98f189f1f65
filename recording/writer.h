// Writes one recording through a shared mapping, so that a kill loses nothing that was committed.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "platform/files.h"
#include "recording/format/format.h"

namespace whoholds::recording {

class Writer {
 public:
  // Makes a new file in the folder, named after `stem`. Returns 0 or an errno.
  int Open(const std::string& folder, const std::string& stem, const Header& header);
  // Nothing may be read or written afterwards.
  void Close() { file_.Unmap(); }

  // What was written stays in the file, but stops counting as this process's memory.
  void ReleasePages() { file_.ReleasePages(); }

  Header& header() { return *reinterpret_cast<Header*>(file_.data()); }
  const Header& header() const { return *reinterpret_cast<const Header*>(file_.data()); }
  const std::string& name() const { return name_; }

  // Whether a record found no room. The header then says why, and nothing more is added.
  bool stopped() const { return stopped_; }

  // The record may be changed in place for as long as the writer lives. After a stop it is a
  // scratch copy, so callers need not check.
  template <typename Record>
  Record* Append(const Record& record, std::string_view tail = {}) {
    return static_cast<Record*>(AppendBytes(Record::kType, &record, sizeof record, tail));
  }

 private:
  void* AppendBytes(RecordType type, const void* fixed, size_t size, std::string_view tail);

  platform::GrowingFile file_;
  std::string name_;
  uint64_t committed_ = 0;
  bool stopped_ = false;
  std::vector<std::vector<char>> scratch_;
};

template <typename Entry>
std::string_view BytesOf(const Entry* entries, size_t count) {
  return {reinterpret_cast<const char*>(entries), count * sizeof(Entry)};
}

}  // namespace whoholds::recording
