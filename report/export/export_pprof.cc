// The field numbers are those of pprof's profile.proto.

#include <zlib.h>

#include <array>
#include <cstdint>
#include <new>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "analysis/terms.h"
#include "report/export/exports.h"
#include "report/text/text.h"
#include "report/wording.h"

namespace whoholds::report {
namespace {

using recording::Memory;

class Message {
 public:
  Message& Number(uint64_t field, uint64_t value) { return Varint(field << 3U).Varint(value); }

  Message& Bytes(uint64_t field, std::string_view bytes) {
    Varint((field << 3U) | 2U).Varint(bytes.size()).bytes_ += bytes;
    return *this;
  }

  Message& Child(uint64_t field, const Message& child) { return Bytes(field, child.bytes_); }

  Message& Packed(uint64_t field, const std::vector<uint64_t>& values) {
    Message packed;
    for (const uint64_t value : values) packed.Varint(value);
    return Child(field, packed);
  }

  std::string Take() { return std::move(bytes_); }

 private:
  Message& Varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7U) bytes_ += static_cast<char>(value | 0x80U);
    bytes_ += static_cast<char>(value);
    return *this;
  }

  std::string bytes_;
};

class PprofBuilder {
 public:
  enum Value : uint8_t { kAllocObjects, kAllocSpace, kDeviceSpace, kPeakSpace, kValues };

  PprofBuilder() {
    TextId("");
    constexpr std::array<const char*, kValues> kNames = {"alloc_objects", "alloc_space",
                                                         "device_space", "peak_space"};
    for (size_t i = 0; i < kNames.size(); ++i) {
      const uint64_t unit = TextId(i == kAllocObjects ? "count" : "bytes");
      profile_.Child(1, Message().Number(1, TextId(kNames[i])).Number(2, unit));
    }
    profile_.Number(14, TextId(kNames[kPeakSpace]));
    // One mapping that has its functions, files and lines, so that pprof looks for no binary.
    profile_.Child(3, Message().Number(1, 1).Number(7, 1).Number(8, 1).Number(9, 1));
  }

  void AddComment(const std::string& text) { profile_.Number(13, TextId(text)); }

  // Returns its id. They count from one.
  uint64_t AddLocation(const analysis::Frame& frame) {
    const std::string& file = frame.file.empty() ? frame.module : frame.file;
    // pprof merges functions by name, and every Python file has a "<module>".
    const std::string name = frame.python && frame.function.starts_with('<')
                                 ? absl::StrCat(BaseName(file), ":", frame.function)
                                 : frame.function;
    const auto [function, is_new] =
        functions_.try_emplace({TextId(name), TextId(file)}, functions_.size() + 1);
    if (is_new) {
      const auto [name_id, file_id] = function->first;
      profile_.Child(5,
                     Message().Number(1, function->second).Number(2, name_id).Number(4, file_id));
    }
    Message line;
    line.Number(1, function->second).Number(2, frame.line);
    profile_.Child(4, Message().Number(1, ++locations_).Number(2, 1).Child(4, line));
    return locations_;
  }

  void AddSample(const std::vector<uint64_t>& locations, const std::vector<uint64_t>& values,
                 const std::string& memory) {
    Message sample;
    sample.Packed(1, locations).Packed(2, values);
    if (!memory.empty()) {
      sample.Child(3, Message().Number(1, TextId("memory")).Number(2, TextId(memory)));
    }
    profile_.Child(2, sample);
  }

  std::string Finish() { return profile_.Take() + strings_.Take(); }

 private:
  uint64_t TextId(const std::string& text) {
    const auto [entry, is_new] = texts_.try_emplace(text, texts_.size());
    if (is_new) strings_.Bytes(6, Printable(text));
    return entry->second;
  }

  Message profile_;
  Message strings_;
  uint64_t locations_ = 0;
  absl::flat_hash_map<std::string, uint64_t> texts_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, uint64_t> functions_;
};

std::string Gzip(std::string plain) {
  constexpr int kGzipWindow = MAX_WBITS + 16;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindow, 8,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  // With this much room, one call does it all and cannot fail.
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace

std::string RenderPprof(const analysis::Profile& profile) {
  PprofBuilder builder;
  builder.AddComment(absl::StrCat("whoholds: process ", profile.pid, " on ", profile.host));
  std::vector<uint64_t> ids;
  ids.reserve(profile.frames.size());
  for (const analysis::ProfileFrame& each : profile.frames) {
    ids.push_back(builder.AddLocation(each.frame));
  }
  const auto only = [](PprofBuilder::Value which, uint64_t value) {
    std::vector<uint64_t> values(PprofBuilder::kValues);
    values[which] = value;
    return values;
  };
  for (const analysis::Allocation& allocation : profile.allocations) {
    std::vector<uint64_t> locations;
    locations.reserve(allocation.frames.size());
    for (const uint32_t frame : allocation.frames) locations.push_back(ids[frame]);
    builder.AddSample(locations, {allocation.total_blocks, allocation.total_bytes, 0, 0}, "");
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      if (allocation.at_peak[kind] == 0) continue;
      const auto memory = static_cast<Memory>(kind);
      const auto which =
          memory == Memory::kDevice ? PprofBuilder::kDeviceSpace : PprofBuilder::kPeakSpace;
      builder.AddSample(locations, only(which, allocation.at_peak[kind]), analysis::NameOf(memory));
    }
  }
  builder.AddSample({builder.AddLocation({.function = "[unattributed]"})},
                    only(PprofBuilder::kPeakSpace, profile.unattributed), "unattributed");
  return Gzip(builder.Finish());
}

}  // namespace whoholds::report
