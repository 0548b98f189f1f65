// A GPU has its real segments, and the events that led up to its peak. On the host, each stack
// becomes one segment for each kind of memory, at a made-up address, and the trace allocates the
// blocks in the order in which they were born.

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

using analysis::DeviceTrace;
using Action = DeviceTrace::Action;

// For the bytes that have no stack.
constexpr size_t kNoAllocation = SIZE_MAX;

// One of the viewer's devices. Each segment's outermost frame names its memory.
struct Shown {
  DeviceTrace trace;
  std::map<uint64_t, std::string> roots;  // By the address from which each holds.
};

// For the memory that has no trace of its own: the host's, or all GPUs' in an older recording.
Shown MadeUp(const analysis::Profile& profile, bool is_of_gpus) {
  Shown shown;
  std::multimap<double, DeviceTrace::Event> events;  // Those of one time stay in order.
  uint64_t next = kFirstAddress;
  const auto add = [&](size_t allocation, const std::string& root, uint64_t size,
                       const std::vector<Allocation::Piece>& pieces) {
    DeviceTrace::Segment& segment = shown.trace.segments.emplace_back();
    segment.whole = {Range::Of(next, size), allocation};
    shown.roots[next] = root;
    if (!pieces.empty()) {
      const double first = std::ranges::min(pieces, {}, &Allocation::Piece::born).born;
      events.emplace(first, DeviceTrace::Event{Action::kReserve, segment.whole, first});
    }
    uint64_t address = next;
    for (const Allocation::Piece& piece : pieces) {
      segment.blocks.push_back({Range::Of(address, piece.bytes), allocation});
      events.emplace(piece.born,
                     DeviceTrace::Event{Action::kAllocate, segment.blocks.back(), piece.born});
      address += piece.bytes;
    }
    next += ((size / kSegmentAlignment) + 1) * kSegmentAlignment;
  };
  if (!is_of_gpus && profile.unattributed > 0)
    add(kNoAllocation, "unattributed", profile.unattributed, {{.bytes = profile.unattributed}});
  for (size_t index = 0; index < profile.allocations.size(); ++index) {
    const Allocation& allocation = profile.allocations[index];
    for (int kind = 0; kind < recording::kMemoryKinds; ++kind) {
      const auto memory = static_cast<Memory>(kind);
      if (allocation.at_peak[kind] == 0 || (memory == Memory::kDevice) != is_of_gpus) continue;
      std::vector<Allocation::Piece> pieces = allocation.pieces;
      std::erase_if(pieces, [&](const Allocation::Piece& piece) { return piece.memory != kind; });
      add(index, absl::StrCat(analysis::NameOf(memory), " memory"), allocation.at_peak[kind],
          pieces);
    }
  }
  for (const auto& [seconds, event] : events) shown.trace.events.push_back(event);
  return shown;
}

// Host and device bytes are never added up: the host is the device after the GPUs.
std::vector<Shown> LayOut(const analysis::Profile& profile) {
  std::vector<Shown> devices;
  devices.reserve(profile.traces.size() + 2);
  for (const DeviceTrace& trace : profile.traces)
    devices.push_back({trace, {{0, "device memory"}}});
  if (devices.empty()) {
    Shown gpus = MadeUp(profile, true);
    if (!gpus.trace.segments.empty()) devices.push_back(std::move(gpus));
  }
  devices.push_back(MadeUp(profile, false));
  return devices;
}

class SnapshotWriter {
 public:
  SnapshotWriter(Pickler& out, const analysis::Profile& profile, const Shown& shown)
      : out_(out), profile_(profile), shown_(shown) {}

  void AddSegments(uint64_t device) {
    for (const DeviceTrace::Segment& segment : shown_.trace.segments)
      out_.Dict([&] { AddSegment(device, segment); });
  }

  void AddEvents() {
    constexpr std::array kNames = {
        "segment_alloc", "segment_free",   "segment_map", "segment_unmap",
        "alloc",         "free_completed", "oom"};
    for (const DeviceTrace::Event& event : shown_.trace.events) {
      if (event.action == Action::kFree) AddEvent("free_requested", event);
      AddEvent(kNames[static_cast<size_t>(event.action)], event);
    }
  }

 private:
  void AddFrames(const DeviceTrace::Piece& piece) {
    const std::string& root = std::prev(shown_.roots.upper_bound(piece.addresses.begin))->second;
    const auto add_frame = [&](const std::string& name, const std::string& file, int line) {
      out_.Dict([&] { out_.Field("name", name).Field("filename", file).Field("line", line); });
    };
    const auto add_all = [&] {
      if (piece.allocation != kNoAllocation) {
        for (const uint32_t index : profile_.allocations[piece.allocation].frames) {
          const analysis::Frame& frame = profile_.frames[index].frame;
          out_.Shared(absl::StrCat("frame ", index), [&] {
            add_frame(frame.function, frame.file.empty() ? frame.module : frame.file, frame.line);
          });
        }
      }
      add_frame(root, "whoholds", 0);
    };
    out_.Text("frames").Shared(absl::StrCat("stack ", piece.allocation, root),
                               [&] { out_.List(add_all); });
  }

  // It is free if it has no `tenant`.
  void AddBlock(Range addresses, const DeviceTrace::Piece* tenant) {
    if (addresses.empty()) return;
    out_.Dict([&] {
      out_.Field("address", addresses.begin)
          .Field("state", tenant != nullptr ? "active_allocated" : "inactive");
      out_.Field("size", addresses.size())
          .Field("requested_size", tenant != nullptr ? addresses.size() : 0);
      if (tenant != nullptr) return AddFrames(*tenant);
      out_.Text("frames").List([] {});
    });
  }

  void AddSegment(uint64_t device, const DeviceTrace::Segment& segment) {
    const Range whole = segment.whole.addresses;
    uint64_t used = 0;
    for (const DeviceTrace::Piece& block : segment.blocks) used += block.addresses.size();
    out_.Field("device", device).Field("address", whole.begin).Field("stream", 0);
    out_.Field("segment_type", "large").Text("segment_pool_id").Pair(0, 0);
    out_.Field("total_size", whole.size());
    for (const char* key : {"allocated_size", "active_size", "requested_size"})
      out_.Field(key, used);
    AddFrames(segment.whole);
    out_.Text("blocks").List([&] {
      uint64_t address = whole.begin;
      for (const DeviceTrace::Piece& block : segment.blocks) {
        AddBlock({address, block.addresses.begin}, nullptr);
        AddBlock(block.addresses, &block);
        address = block.addresses.end;
      }
      AddBlock({address, whole.end}, nullptr);
    });
  }

  void AddEvent(const char* action, const DeviceTrace::Event& event) {
    const Range addresses = event.piece.addresses;
    out_.Dict([&] {
      out_.Field("action", action).Field("size", addresses.size());
      // A refused request has no address. The viewer reads the GPU's free bytes in its place.
      if (event.action == Action::kRefused) {
        out_.Field("device_free", shown_.trace.free_at_refusal);
      } else {
        out_.Field("addr", addresses.begin);
      }
      out_.Field("stream", 0).Field("time_us", static_cast<uint64_t>(event.seconds * 1e6));
      AddFrames(event.piece);
    });
  }

  Pickler& out_;
  const analysis::Profile& profile_;
  const Shown& shown_;
};

}  // namespace

std::string RenderTorchSnapshot(const analysis::Profile& profile) {
  const std::vector<Shown> devices = LayOut(profile);
  Pickler out;
  out.Dict([&] {
    out.Text("segments").List([&] {
      for (size_t i = 0; i < devices.size(); ++i)
        SnapshotWriter(out, profile, devices[i]).AddSegments(i);
    });
    out.Text("device_traces").List([&] {
      for (const Shown& shown : devices)
        out.List([&] { SnapshotWriter(out, profile, shown).AddEvents(); });
    });
  });
  return out.Finish();
}

}  // namespace whoholds::report
