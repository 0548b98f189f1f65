#include "hooks/cuda/call.h"

#include "hooks/cuda/device_reads.h"
#include "hooks/cuda/handlers.h"

namespace whoholds::hooks::cuda {

using recording::CudaMode;

#define WHOHOLDS_ROW(name, id, since, parameters, handler) \
  EntryPoint{#name, id, since, false, parameters, handlers::handler},
#define WHOHOLDS_TWIN(name, id, suffix, twin, since, parameters, handler) \
  WHOHOLDS_ROW(name, id, since, parameters, handler)                      \
  EntryPoint{#name #suffix, twin, since, true, parameters, handlers::handler},
constinit const std::array<EntryPoint, kEntryCount> kEntryPoints = {
    WHOHOLDS_CUDA_ENTRY_POINTS(WHOHOLDS_ROW, WHOHOLDS_TWIN)};
#undef WHOHOLDS_ROW
#undef WHOHOLDS_TWIN

uint64_t Call::operator[](char letter) const {
  const size_t index = entry->parameters.find(letter);
  if (index == std::string_view::npos) return 0;
  // The upper half of a register that holds an int is anything.
  return letter == 'v' || letter == 'l' ? words[index] & UINT32_MAX : words[index];
}

uint64_t Call::Stream() const {
  const uint64_t stream = (*this)['q'];
  const bool is_own = stream == abi::kPerThreadStream || (stream == 0 && entry->per_thread);
  return is_own ? ~static_cast<uint64_t>(platform::ThreadId()) : stream;
}

void Handle(Call& call) {
  const int saved_errno = errno;
  call.entry->handler(call);
  errno = saved_errno;
}

CudaMode Mode() {
  static constinit std::atomic<int> known{-1};
  if (known.load(std::memory_order_relaxed) < 0) {
    tracker::Observe([](Tracker& t) { known = static_cast<int>(t.options().cuda); });
  }
  // Watching may begin later, and by then the look-ups are over.
  return static_cast<CudaMode>(std::max(known.load(std::memory_order_relaxed), 0));
}

void Tell(Call& call, absl::FunctionRef<void(Tracker&, Devices&)> event) {
  tracker::Observe([&](Tracker& t) {
    if (t.options().cuda == CudaMode::kOff) return;
    Devices& devices = t.devices();
    devices.SetReader(t.options().verify_device ? Reader() : nullptr);
    if (call.context != 0) devices.OnContext(call.context, call.device);
    if (call.returned && !std::exchange(call.counted, true)) {
      recording::WitnessRecord& seen = devices.witnesses();
      const bool audited = cupti_is_running && t.options().cuda == CudaMode::kBoth;
      ++(!audited             ? seen.alone
         : call.in_callback   ? seen.only_cupti
         : call.seen_by_cupti ? seen.both
                              : seen.only_wrappers);
    }
    event(t, devices);
  });
}

void NoteGap(std::string_view what, std::string_view why, std::string_view subject) {
  tracker::Observe([&](Tracker& t) { t.Note(what, false, std::string(subject).append(why)); });
}

bool IsCaptured(const Call& call, Devices& devices) {
  return open_captures > 0 && call.Has('q') && devices.graphs().IsCapturing(call.Stream());
}

}  // namespace whoholds::hooks::cuda
