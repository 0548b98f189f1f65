// Each stack becomes one segment for each kind of memory, at a made-up address. The trace allocates
// the blocks in the order in which they were born, and so ends at the peak.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "analysis/terms.h"
#include "report/export/exports.h"
#include "report/text/text.h"

namespace whoholds::report {
namespace {

using analysis::Allocation;
using recording::Memory;

constexpr uint64_t kFirstAddress = uint64_t{1} << 32;
constexpr uint64_t kSegmentAlignment = uint64_t{2} << 20;

// Protocol 2, in only the opcodes that the viewer's own unpickler knows. None of them calls code.
class Pickler {
 public:
  Pickler& Integer(uint64_t value) {
    const bool is_short = value <= std::numeric_limits<int32_t>::max();
    out_ += is_short ? "J" : "\x8a\x08";
    return Little(value, is_short ? 4 : 8);
  }

  Pickler& Text(std::string_view text) {
    return Shared(absl::StrCat("text ", std::string(text)), [&] {
      const std::string printable = Printable(text);
      out_ += 'X';
      Little(printable.size(), 4).out_ += printable;
    });
  }

  Pickler& Field(std::string_view key, uint64_t value) { return Text(key).Integer(value); }
  Pickler& Field(std::string_view key, std::string_view value) { return Text(key).Text(value); }

  // `fill` writes the items.
  template <typename Fill>
  Pickler& List(Fill fill) {
    return Between("](", fill, 'e');
  }
  template <typename Fill>
  Pickler& Dict(Fill fill) {
    return Between("}(", fill, 'u');
  }
  Pickler& Pair(uint64_t first, uint64_t second) {
    Integer(first).Integer(second).out_ += '\x86';
    return *this;
  }

  // Calls `write` for the first value with this key, and refers to that one afterwards.
  template <typename Write>
  Pickler& Shared(const std::string& key, Write write) {
    if (const auto known = memo_.find(key); known != memo_.end()) {
      out_ += 'j';
      return Little(known->second, 4);
    }
    write();
    const size_t index = memo_.size();
    memo_[key] = index;
    out_ += 'r';
    return Little(index, 4);
  }

  std::string Finish() { return std::move(out_) + '.'; }

 private:
  template <typename Fill>
  Pickler& Between(const char* opening, Fill fill, char closing) {
    out_ += opening;
    fill();
    out_ += closing;
    return *this;
  }

  Pickler& Little(uint64_t value, int bytes) {
    for (int i = 0; i < bytes; ++i) out_ += static_cast<char>(value >> (8 * i));
    return *this;
  }

  std::string out_ = "\x80\x02";
  absl::flat_hash_map<std::string, size_t> memo_;
};

struct Segment {
  const Allocation* allocation = nullptr;  // Null for the unattributed bytes.
  std::string root;                        // The outermost frame: "private memory".
  uint64_t device = 0;
  uint64_t address = 0;
  uint64_t size = 0;
  std::vector<Allocation::Piece> pieces;
};

// Host and device bytes are never added up: the host is the device after the GPU, if there is one.
std::vector<Segment> LayOut(const analysis::Profile& profile) {
  constexpr int kDevice = static_cast<int>(Memory::kDevice);
  const bool has_gpu = std::ranges::any_of(
      profile.allocations, [](const Allocation& each) { return each.at_peak[kDevice] > 0; });
  const uint64_t host = has_gpu ? 1 : 0;
  std::vector<Segment> segments;
  if (profile.unattributed > 0) {
    segments.push_back({.root = "unattributed",
                        .device = host,
                        .size = profile.unattributed,
                        .pieces = {{.bytes = profile.unattributed}}});
  }
  for (const Allocation& allocation : profile.allocations) {
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      if (allocation.at_peak[kind] == 0) continue;
      Segment& segment = segments.emplace_back(
          Segment{.allocation = &allocation,
                  .root = absl::StrCat(analysis::NameOf(static_cast<Memory>(kind)), " memory"),
                  .device = kind == kDevice ? 0 : host,
                  .size = allocation.at_peak[kind]});
      std::ranges::copy_if(allocation.pieces, std::back_inserter(segment.pieces),
                           [&](const Allocation::Piece& piece) { return piece.memory == kind; });
    }
  }
  uint64_t address = kFirstAddress;
  for (Segment& segment : segments) {
    segment.address = address;
    address += ((segment.size / kSegmentAlignment) + 1) * kSegmentAlignment;
  }
  return segments;
}

void AddFrames(Pickler& out, const analysis::Profile& profile, const Segment& segment) {
  const auto add_frame = [&](const std::string& name, const std::string& file, int line) {
    out.Dict([&] { out.Field("name", name).Field("filename", file).Field("line", line); });
  };
  const auto add_all = [&] {
    if (segment.allocation != nullptr) {
      for (const uint32_t index : segment.allocation->frames) {
        const analysis::Frame& frame = profile.frames[index].frame;
        out.Shared(absl::StrCat("frame ", index), [&] {
          add_frame(frame.function, frame.file.empty() ? frame.module : frame.file, frame.line);
        });
      }
    }
    add_frame(segment.root, "whoholds", 0);
  };
  out.Text("frames").Shared(absl::StrCat("stack ", segment.address), [&] { out.List(add_all); });
}

void AddSegment(Pickler& out, const analysis::Profile& profile, const Segment& segment) {
  out.Field("device", segment.device).Field("address", segment.address).Field("stream", 0);
  out.Field("segment_type", "large").Text("segment_pool_id").Pair(0, 0);
  for (const char* key : {"total_size", "allocated_size", "active_size", "requested_size"}) {
    out.Field(key, segment.size);
  }
  AddFrames(out, profile, segment);
  out.Text("blocks").List([&] {
    uint64_t address = segment.address;
    for (const Allocation::Piece& piece : segment.pieces) {
      out.Dict([&] {
        out.Field("address", address).Field("state", "active_allocated");
        out.Field("size", piece.bytes).Field("requested_size", piece.bytes);
        AddFrames(out, profile, segment);
      });
      address += piece.bytes;
    }
  });
}

void AddTrace(Pickler& out, const analysis::Profile& profile, const std::vector<Segment>& segments,
              uint64_t device) {
  struct Event {
    const char* action;
    const Segment* segment;
    uint64_t address;
    uint64_t size;
  };
  std::multimap<double, Event> events;  // Those of one time stay in order.
  for (const Segment& segment : segments) {
    if (segment.device != device || segment.pieces.empty()) continue;
    events.emplace(std::ranges::min(segment.pieces, {}, &Allocation::Piece::born).born,
                   Event{"segment_alloc", &segment, segment.address, segment.size});
    uint64_t address = segment.address;
    for (const Allocation::Piece& piece : segment.pieces) {
      events.emplace(piece.born, Event{"alloc", &segment, address, piece.bytes});
      address += piece.bytes;
    }
  }
  for (const auto& entry : events) {
    const Event& event = entry.second;
    out.Dict([&] {
      out.Field("action", event.action).Field("addr", event.address).Field("size", event.size);
      out.Field("stream", 0).Field("time_us", static_cast<uint64_t>(entry.first * 1e6));
      AddFrames(out, profile, *event.segment);
    });
  }
}

}  // namespace

std::string RenderTorchSnapshot(const analysis::Profile& profile) {
  const std::vector<Segment> segments = LayOut(profile);
  uint64_t last_device = 0;
  for (const Segment& segment : segments) last_device = std::max(last_device, segment.device);
  Pickler out;
  out.Dict([&] {
    out.Text("segments").List([&] {
      for (const Segment& segment : segments) out.Dict([&] { AddSegment(out, profile, segment); });
    });
    out.Text("device_traces").List([&] {
      for (uint64_t device = 0; device <= last_device; ++device) {
        out.List([&] { AddTrace(out, profile, segments, device); });
      }
    });
  });
  return out.Finish();
}

}  // namespace whoholds::report
