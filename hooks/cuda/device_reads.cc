#include "hooks/cuda/device_reads.h"

#include <cstring>

#include "hooks/cuda/driver.h"
#include "platform/exclusive.h"

namespace whoholds::hooks::cuda {
namespace {

using platform::Errand;

constexpr uint64_t kBufferSize = kMiB;
// The reader waits inside the shim's lock, which keeps frees and captures out. A thread that is in
// the driver may be waiting for that lock in turn, so the wait must end.
constexpr platform::Nanoseconds kLongestWait = 500 * platform::kMillisecond;
constexpr int kMostFailures = 3;
// Pieces that are closer than this come in one copy.
constexpr uint64_t kLargestGap = 16 * kKiB;

enum Word : size_t { kDevice, kContext, kEra, kBuffer, kCount, kFirstPiece };
constexpr size_t kMostPieces = (Errand::kWords - kFirstPiece) / 2;

constinit DriverFunction set_reading_context{"cuCtxSetCurrent"};
constinit DriverFunction set_capture_mode{"cuThreadExchangeStreamCaptureMode"};
constinit DriverFunction create_stream{"cuStreamCreate"};
constinit DriverFunction allocate_pinned{"cuMemHostAlloc"};
constinit DriverFunction copy_to_host{"cuMemcpyDtoHAsync_v2"};
constinit DriverFunction wait_for_stream{"cuStreamSynchronize"};

// Those of a context that has ended went with it.
struct Tools {
  uint64_t context = 0;
  uint64_t era = 0;
  uint64_t stream = 0;
  uint64_t buffer = 0;
};
constinit std::array<Tools, tracker::DeviceMeter::kMostDevices + 1> tools_by_device;

enum class State : uint8_t { kNotStarted, kReading, kStopped };
constinit std::atomic<State> state{State::kNotStarted};
constinit int failures = 0;

bool Fetch(Errand& errand) {
  constexpr int kNonBlocking = 1;
  int relaxed = 2;
  auto& words = errand.words;
  Tools& tools = tools_by_device[words[kDevice]];
  if (set_capture_mode(&relaxed) != 0 || set_reading_context(words[kContext]) != 0) return false;
  if (tools.context != words[kContext] || tools.era != words[kEra]) {
    Tools fresh{words[kContext], words[kEra]};
    if (create_stream(&fresh.stream, kNonBlocking) != 0 ||
        allocate_pinned(&fresh.buffer, kBufferSize, 0) != 0) {
      return false;
    }
    tools = fresh;
  }
  bool copied = true;
  for (uint64_t i = 0, at = tools.buffer; i < words[kCount] && copied; ++i) {
    const uint64_t size = words[kFirstPiece + (2 * i) + 1];
    copied = copy_to_host(at, words[kFirstPiece + (2 * i)], size, tools.stream) == 0;
    at += size;
  }
  words[kBuffer] = tools.buffer;
  return wait_for_stream(tools.stream) == 0 && copied;
}

void FetchUnobserved(Errand& errand) {
  const OwnCalls own;
  platform::RunUnobserved([&] {
    if (!Fetch(errand)) errand.words[kBuffer] = 0;
    set_reading_context(uint64_t{0});
  });
}

bool Read(int device, uint64_t context, uint64_t era, std::span<const Range> pieces, char* out) {
  while (!pieces.empty()) {
    Errand errand{FetchUnobserved, {static_cast<uint64_t>(device), context, era}};
    std::vector<Range> fetched;
    std::vector<uint64_t> places;  // Of each piece in the buffer.
    uint64_t used = 0;
    for (const Range piece : pieces) {
      const bool joins = !fetched.empty() && piece.begin - fetched.back().end <= kLargestGap;
      const uint64_t more = joins ? piece.end - fetched.back().end : piece.size();
      if (used + more > kBufferSize || (!joins && fetched.size() == kMostPieces)) break;
      if (!joins) fetched.push_back(piece);
      fetched.back().end = piece.end;
      used += more;
      places.push_back(used - piece.size());
    }
    if (places.empty() || state != State::kReading) return false;
    errand.words[kCount] = fetched.size();
    for (size_t i = 0; i < fetched.size(); ++i) {
      errand.words[kFirstPiece + (2 * i)] = fetched[i].begin;
      errand.words[kFirstPiece + (2 * i) + 1] = fetched[i].size();
    }
    if (!platform::RunOnHelperThread(errand, kLongestWait) || errand.words[kBuffer] == 0) {
      if (++failures == kMostFailures) StopReading();
      return false;
    }
    for (size_t i = 0; i < places.size(); out += pieces[i++].size()) {
      std::memcpy(out, reinterpret_cast<const char*>(errand.words[kBuffer] + places[i]),
                  pieces[i].size());
    }
    pieces = pieces.subspan(places.size());
  }
  return true;
}

}  // namespace

void StartReading() {
  State expected = State::kNotStarted;
  if (platform::StartHelperThread()) state.compare_exchange_strong(expected, State::kReading);
}

void StopReading() { state = State::kStopped; }

tracker::Devices::Read Reader() { return state == State::kReading ? Read : nullptr; }

}  // namespace whoholds::hooks::cuda
