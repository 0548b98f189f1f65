// The driver's start and end, and the contexts that say which device a call is for.

#include <cstdlib>
#include <cstring>

#include "hooks/cuda/device_reads.h"
#include "hooks/cuda/driver.h"
#include "hooks/cuda/handlers.h"

namespace whoholds::hooks::cuda {
namespace {

constinit DriverFunction get_streams_context{"cuStreamGetCtx"};
constinit DriverFunction get_device{"cuCtxGetDevice"};
constinit DriverFunction get_count{"cuDeviceGetCount"};
constinit DriverFunction get_primarys_state{"cuDevicePrimaryCtxGetState"};
constinit DriverFunction get_uuid{"cuDeviceGetUuid_v2"};
constinit DriverFunction get_attribute{"cuDeviceGetAttribute"};
constinit DriverFunction get_name{"cuDeviceGetName"};

// Rises when a context ends, since another may then get its handle.
constinit std::atomic<uint64_t> era{1};

struct Known {
  uint64_t context = 0;
  uint64_t era = 0;
  int device = 0;
};
constinit thread_local Known last_context;

struct Identity {
  int device = 0;
  std::array<uint8_t, 16> uuid{};
  std::array<char, 64> model{};
  int is_integrated = 0;
};

Identity IdentityOf(int device) {
  Identity identity{device};
  get_uuid(identity.uuid.data(), device);
  get_name(identity.model.data(), static_cast<int>(identity.model.size() - 1), device);
  get_attribute(&identity.is_integrated, abi::kIsIntegrated, device);
  return identity;
}

void Identify(platform::Errand& errand) {
  int device = 0;
  const Identity identity = get_device(&device) == 0 ? IdentityOf(device) : Identity{};
  std::memcpy(errand.words.data(), &identity, sizeof identity);
}

void Introduce(int device, const Identity& identity) {
  bool verifies = false;
  tracker::Observe([&](Tracker& t) {
    recording::DeviceRecord& record = t.devices().meter().Of(device);
    record.uuid = identity.uuid;
    record.model = identity.model;
    record.is_integrated = identity.is_integrated;
    verifies = t.options().verify_device;
  });
  if (verifies) StartReading();
}

// Registered after the driver has started, so that it runs before the driver's own clean-up.
void BeforeDriverEnds() {
  if (!tracker::OwnsRecording()) return;
  tracker::Observe([](Tracker& t) { t.OnDriverEnding(); });
  StopReading();
}

void EndContext(Call& call, absl::FunctionRef<uint64_t(Devices&)> which,
                absl::FunctionRef<void(Devices&)> then) {
  if (!call.returned) {
    Tell(call, [&](Tracker&, Devices& devices) {
      call.memo = which(devices);
      call.ticket = devices.ledger().BeforeContextEnds(call.memo);
    });
  } else if (call.Succeeded()) {
    ++era;
    Tell(call, [&](Tracker&, Devices& devices) {
      if (call.memo != 0) devices.OnContextEnded(call.memo, call.ticket);
      then(devices);
    });
  }
}

// Work on a stream is done in the stream's context, whichever is current. Only a call that has
// returned has shown that its stream is valid, and one that is capturing is asked nothing.
void TurnToStreamsContext(Call& call) {
  if (!call.returned || call['q'] <= abi::kLastSpecialStream) return;
  bool may_ask = true;
  if (open_captures > 0 || call.in_callback) {
    tracker::Observe([&](Tracker& t) {
      // From a callback the question goes to the helper, which is too slow to ask for nothing.
      may_ask =
          !IsCaptured(call, t.devices()) && (!call.in_callback || t.devices().HasSeveralContexts());
    });
  }
  platform::Errand errand{[](platform::Errand& e) { get_streams_context(e.words[0], &e.words[1]); },
                          {call['q']}};
  if (may_ask && Ask(call, errand) && errand.words[1] != 0) call.context = errand.words[1];
}

}  // namespace

void Locate(Call& call) {
  if (!tracker::IsWatching()) return;
  if (!call.in_callback) call.context = CurrentContext();
  TurnToStreamsContext(call);
  if (call.context == 0) return;
  if (last_context.context == call.context && last_context.era == era) {
    call.device = last_context.device;
    return;
  }
  platform::Errand errand{Identify};
  Identity identity;
  if (Ask(call, errand)) std::memcpy(static_cast<void*>(&identity), &errand.words, sizeof identity);
  call.device = std::clamp(identity.device, 0, tracker::DeviceMeter::kMostDevices);
  last_context = {call.context, era, call.device};
  Introduce(call.device, identity);
}

bool NameGpusInUse() {
  // An earlier watch had a tracker of its own.
  ++era;
  open_captures = 0;
  int count = 0;
  bool is_off = true;
  tracker::Observe([&](Tracker& t) { is_off = t.options().cuda == recording::CudaMode::kOff; });
  const OwnCalls own;
  // A driver that has not started says so, and stays as it is.
  if (is_off || get_count(&count) != 0) return false;
  for (int device = 0; device < std::min(count, tracker::DeviceMeter::kMostDevices); ++device) {
    unsigned flags = 0;
    int is_active = 0;
    get_primarys_state(device, &flags, &is_active);
    if (is_active != 0) Introduce(device, IdentityOf(device));
  }
  return true;
}

void handlers::Init(Call& call) {
  static constinit std::atomic<bool> started{false};
  if (!call.Succeeded() || started.exchange(true)) return;
  std::atexit(BeforeDriverEnds);
  call.counted = true;  // CUPTI starts inside this call, and cannot see it.
  Tell(call, [](Tracker&, Devices& devices) { devices.witnesses(); });
}

void handlers::RetainPrimary(Call& call) {
  if (!call.Succeeded()) return;
  Tell(call, [&](Tracker&, Devices& devices) {
    devices.OnPrimaryRetained(call.At<uint64_t>('r'), static_cast<int>(call['v']));
  });
}

void handlers::ReleasePrimary(Call& call) {
  const auto device = static_cast<int>(call['v']);
  EndContext(
      call, [&](Devices& devices) { return devices.PrimaryEndedBy(device, false); },
      [&](Devices& devices) { devices.OnPrimaryReleased(device); });
}

void handlers::ResetPrimary(Call& call) {
  EndContext(
      call,
      [&](Devices& devices) { return devices.PrimaryEndedBy(static_cast<int>(call['v']), true); },
      [](Devices&) {});
}

void handlers::DestroyContext(Call& call) {
  EndContext(call, [&](Devices&) { return call['a']; }, [](Devices&) {});
}

}  // namespace whoholds::hooks::cuda
