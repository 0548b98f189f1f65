// Builds a whole recording in memory, for those that are written at once and not through a Writer.
#pragma once

#include <string>
#include <string_view>

#include "platform/range.h"
#include "recording/format/format.h"
#include "recording/writer.h"

namespace whoholds::recording {

class RecordingBytes {
 public:
  template <typename Record>
  void Append(const Record& record, std::string_view tail = {}) {
    const RecordHead head = RecordHead::Of(Record::kType, sizeof record, tail.size());
    bytes_.append(BytesOf(&head, 1)).append(BytesOf(&record, 1)).append(tail);
    bytes_.resize(RoundUp(bytes_.size(), 8));
  }

  std::string Finish(Header header) && {
    header.committed = bytes_.size();
    bytes_.replace(0, sizeof header, BytesOf(&header, 1));
    return std::move(bytes_);
  }

 private:
  std::string bytes_ = std::string(sizeof(Header), '\0');
};

}  // namespace whoholds::recording
