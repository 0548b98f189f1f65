#include "analysis/gpu/device_trace.h"

#include <algorithm>
#include <map>

#include "analysis/gpu/segment_map.h"
#include "analysis/run/device_sites.h"
#include "analysis/run/run_clock.h"

namespace whoholds::analysis {
namespace {

using recording::PieceRecord;
using Action = DeviceTrace::Action;

class Tracer {
 public:
  Tracer(const Run& run, const DeviceMoment& end,
         absl::FunctionRef<size_t(recording::StackId)> allocation_of)
      : clock_(run), end_(end), allocation_of_(allocation_of) {}

  DeviceTrace Trace(const std::vector<PieceRecord>& pieces, uint64_t refused) {
    const ProgramTime until = end_.instant.pieces_until;
    DeviceTrace trace{.device = end_.device};
    for (const PieceRecord& piece : pieces) {
      if (!piece.WasThereIn(end_.instant.pieces_since, until)) continue;
      AddEvents(piece);
      if (IsAlone(piece) && piece.WasThereIn(until, until))
        trace.segments.push_back({PieceOf(piece), {PieceOf(piece)}});
    }
    for (const MappedSegment& segment : SegmentsAt(pieces, until)) {
      DeviceTrace::Segment& out = trace.segments.emplace_back();
      out.whole = {segment.addresses, allocation_of_(segment.stack)};
      for (const PieceRecord& tensor : segment.tensors) out.blocks.push_back(PieceOf(tensor));
    }
    if (refused > 0) Add(until, Action::kRefused, {.size = refused, .stack = end_.instant.stack});
    for (const auto& [time, event] : events_) trace.events.push_back(event);
    return trace;
  }

 private:
  // It is given a segment to itself.
  static bool IsAlone(const PieceRecord& piece) { return piece.pool == recording::Pool::kNone; }

  DeviceTrace::Piece PieceOf(const PieceRecord& piece) const {
    return {Range::Of(piece.address, piece.size), allocation_of_(piece.stack)};
  }

  void Add(ProgramTime time, Action action, const PieceRecord& piece) {
    events_.emplace(
        time, DeviceTrace::Event{action, PieceOf(piece), clock_.SecondsOf(*end_.image, time)});
  }

  void AddEvents(const PieceRecord& piece) {
    const bool has_segment = piece.IsSegment() || IsAlone(piece);
    const bool is_page = piece.pool == recording::Pool::kExpandable;
    if (has_segment) Add(piece.born, is_page ? Action::kMap : Action::kReserve, piece);
    if (!piece.IsSegment()) Add(piece.born, Action::kAllocate, piece);
    if (!piece.died.IsSet() || piece.died > end_.instant.pieces_until) return;
    if (!piece.IsSegment()) Add(piece.died, Action::kFree, piece);
    if (has_segment) Add(piece.died, is_page ? Action::kUnmap : Action::kRelease, piece);
  }

  RunClock clock_;
  DeviceMoment end_;
  absl::FunctionRef<size_t(recording::StackId)> allocation_of_;
  std::multimap<ProgramTime, DeviceTrace::Event> events_;  // Those of one time stay in order.
};

}  // namespace

std::vector<DeviceTrace> TracesOf(const Run& run, const Recording& image,
                                  absl::FunctionRef<size_t(recording::StackId)> allocation_of) {
  const auto failure = RefusalOf(image);
  std::vector<DeviceTrace> traces;
  for (const auto& [record, tail] : image.All<recording::DeviceRecord>()) {
    const std::vector<PieceRecord> pieces = PiecesOf(image, record.device);
    if (pieces.empty()) continue;
    const bool was_refused = failure && failure->device == record.device;
    const DeviceMoment end = was_refused ? DeviceMoment::AtRefusal(image, *failure)
                                         : DeviceMoment::AtPeak(image, record);
    traces.push_back(
        Tracer(run, end, allocation_of).Trace(pieces, was_refused ? failure->requested : 0));
    if (was_refused) traces.back().free_at_refusal = failure->room.free;
  }
  std::ranges::sort(traces, {}, &DeviceTrace::device);
  return traces;
}

}  // namespace whoholds::analysis
