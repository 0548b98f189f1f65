// The calls that allocate and free device and pinned memory.

#include "hooks/cuda/driver.h"
#include "hooks/cuda/handlers.h"

namespace whoholds::hooks::cuda {
namespace {

using recording::DeviceKind;
using recording::kHost;
using Request = tracker::DeviceLedger::Request;

constinit DriverFunction get_range{"cuMemGetAddressRange_v2"};
constinit DriverFunction get_pool{"cuDeviceGetMemPool"};
constinit DriverFunction get_pool_attribute{"cuMemPoolGetAttribute"};

bool IsSettled(const Call& call) {
  return call.returned && (call.result == 0 || call.result == abi::kOutOfMemory);
}

// A free that comes after the driver has shut down was still made.
bool Freed(const Call& call) { return call.result == 0 || call.result == abi::kDeinitialized; }

// In place of a device. What is allocated there is not counted.
constexpr int kUnknownPlace = kHost - 1;

int DeviceAt(abi::Location location) {
  switch (location.type) {
    case abi::kOnPartOfDevice:
      location.id &= UINT8_MAX;
      [[fallthrough]];
    case abi::kOnDevice:
      return std::clamp(location.id, 0, tracker::DeviceMeter::kMostDevices);
    case abi::kAnywhere:
    case abi::kOnHost:
    case abi::kOnHostNode:
    case abi::kOnCurrentHostNode:
      return kHost;
  }
  return kUnknownPlace;
}

recording::Room RoomIfRefused(const Call& call) {
  return call.result != 0 ? AskForRoom(call) : recording::Room{};
}

// Under torch's asynchronous back end, the driver's pool is its cache.
void ReadTorchsPool(Call& call, int device) {
  constexpr uint64_t kNoAnswer = UINT64_MAX;
  platform::Errand errand{[](platform::Errand& e) {
                            uint64_t pool = 0;
                            if (get_pool(&pool, static_cast<int>(e.words[0])) == 0)
                              get_pool_attribute(pool, abi::kReservedNow, &e.words[1]);
                          },
                          {static_cast<uint64_t>(device), kNoAnswer}};
  if (open_captures > 0 || !Ask(call, errand) || errand.words[1] == kNoAnswer) return;
  Tell(call, [&](Tracker&, Devices& devices) {
    devices.ledger().OnPoolReserved(device, errand.words[1]);
  });
}

// From a callback the question goes to the helper, which is too slow to ask for every tensor.
bool IsTimeToAskHelper() {
  static constinit std::atomic<platform::Nanoseconds> next{0};
  const platform::Nanoseconds now = platform::Now();
  if (now < next) return false;
  next = now + (5 * platform::kMillisecond);
  return true;
}

// `describe` may change the request, which starts as one on the current context's device.
void Allocate(Call& call, DeviceKind kind, absl::FunctionRef<void(Request&, Devices&)> describe) {
  if (!IsSettled(call)) return;
  Locate(call);
  const recording::Room room = RoomIfRefused(call);
  bool is_from_torchs_pool = false;
  Tell(call, [&](Tracker& t, Devices& devices) {
    if (IsCaptured(call, devices)) return;
    Request request{kind, call.device, call['n'], call.context};
    describe(request, devices);
    if (request.device == kUnknownPlace) {
      t.Note("cuda locations", false,
             "memory was allocated in a type of location that this whoholds does not know, and was "
             "not counted");
    } else if (call.result != 0) {
      devices.ledger().OnRefused(request, request.device == call.device ? room : recording::Room{});
    } else if (call.Has('m')) {
      devices.ledger().OnCreate(call.At<uint64_t>('r'), request);
    } else {
      devices.ledger().OnAllocate(call.Has('a') ? call['a'] : call.At<uint64_t>('r'), request);
      is_from_torchs_pool =
          kind == DeviceKind::kPooled && devices.ledger().IsPoolTorchs(call.device);
    }
  });
  if (is_from_torchs_pool && (!call.in_callback || IsTimeToAskHelper()))
    ReadTorchsPool(call, call.device);
}

void AsItIs(Request& /*request*/, Devices& /*devices*/) {}
void OnHost(Request& request, Devices& /*devices*/) { request.device = kHost; }

void RememberPool(Call& call, Devices::Pool pool) {
  Tell(call, [&](Tracker&, Devices& devices) { devices.OnPool(call.At<uint64_t>('r'), pool); });
}

// Block-compressed and video formats, which pack several texels, are taken at a byte a channel.
uint64_t ChannelSize(int format) {
  if (format == 0x03 || format == 0x0a || format == 0x20) return 4;
  const bool is_wide_fraction =
      (format >= 0xc3 && format <= 0xc5) || (format >= 0xc9 && format <= 0xcb);
  return format == 0x02 || format == 0x09 || format == 0x10 || is_wide_fraction ? 2 : 1;
}

// The driver pads an array as it likes, so this is the size of its elements.
void AddArray(Call& call, const abi::Array3d& shape) {
  if ((shape.flags & abi::kUnbackedArray) != 0) return;
  const uint64_t element = ChannelSize(shape.format) * shape.channels;
  const auto at = [](uint64_t extent, uint64_t level) {
    return std::max<uint64_t>(extent >> level, 1);
  };
  const bool is_layered = (shape.flags & abi::kLayeredArray) != 0;
  const uint64_t most_levels =
      std::bit_width(std::max({shape.width, shape.height, is_layered ? 1 : shape.depth}));
  uint64_t size = 0;
  for (uint64_t level = 0; level < std::max<uint64_t>(std::min(call['l'], most_levels), 1);
       ++level) {
    size += element * at(shape.width, level) * at(shape.height, level) *
            at(shape.depth, is_layered ? 0 : level);
  }
  Locate(call);
  const recording::Room room = RoomIfRefused(call);
  Tell(call, [&](Tracker&, Devices& devices) {
    const Request request{DeviceKind::kArray, call.device, size, call.context};
    if (call.result != 0) return devices.ledger().OnRefused(request, room);
    devices.OnArray(
        call.At<uint64_t>('r'),
        {.element_size = element, .pitch = element * shape.width, .height = shape.height}, request);
  });
}

}  // namespace

void handlers::AllocatePlain(Call& call) { Allocate(call, DeviceKind::kPlain, AsItIs); }

void handlers::AllocateManaged(Call& call) { Allocate(call, DeviceKind::kManaged, AsItIs); }

void handlers::AllocatePinned(Call& call) { Allocate(call, DeviceKind::kPinned, OnHost); }

void handlers::Register(Call& call) { Allocate(call, DeviceKind::kRegistered, OnHost); }

void handlers::AllocatePitched(Call& call) {
  Allocate(call, DeviceKind::kPitched, [&](Request& request, Devices&) {
    request.size = (call.result == 0 ? call.At<uint64_t>('t') : call['n']) * call['y'];
  });
}

void handlers::AllocatePooled(Call& call) {
  Allocate(call, DeviceKind::kPooled, [&](Request& request, Devices& devices) {
    request.context = 0;
    const auto pool = devices.PoolOf(call['k']);
    if (!pool) return;
    if (!pool->managed || pool->device != kHost) request.device = pool->device;
    if (request.device == kHost) request.kind = DeviceKind::kPinned;
    if (pool->managed) request.kind = DeviceKind::kManaged;
  });
}

void handlers::CreateVirtual(Call& call) {
  Allocate(call, DeviceKind::kVirtual, [&](Request& request, Devices&) {
    request.context = 0;
    request.device = DeviceAt(call.At<const abi::Properties>('m').location);
    if (request.device == kHost) request.kind = DeviceKind::kPinned;
  });
}

void handlers::Import(Call& call) {
  if (!call.Succeeded()) return;
  Locate(call);
  platform::Errand errand{
      [](platform::Errand& e) { get_range(&e.words[1], &e.words[2], e.words[0]); },
      {call.At<uint64_t>('r')}};
  const uint64_t size = Ask(call, errand) ? errand.words[2] : 0;
  Allocate(call, DeviceKind::kImported, [&](Request& request, Devices&) { request.size = size; });
}

void handlers::Free(Call& call) {
  if (call.returned && !Freed(call)) return;
  const Range addresses = Range::Of(call['a'], call['n']);
  Tell(call, [&](Tracker&, Devices& devices) {
    if (IsCaptured(call, devices)) return;
    if (call.returned) {
      devices.ledger().OnFree(addresses, call.ticket);
    } else {
      call.ticket = devices.ledger().BeforeFree(addresses);
    }
  });
}

void handlers::CreatePool(Call& call) {
  if (!call.Succeeded()) return;
  const auto& properties = call.At<const abi::Properties>('m');
  RememberPool(call, {DeviceAt(properties.location), properties.type == abi::kManaged});
}

void handlers::GetDevicePool(Call& call) {
  if (call.Succeeded())
    RememberPool(call, {DeviceAt({abi::kOnDevice, static_cast<int>(call['v'])})});
}

void handlers::GetPool(Call& call) {
  if (!call.Succeeded()) return;
  RememberPool(call, {DeviceAt(call.At<const abi::Location>('m')), call['l'] == abi::kManaged});
}

void handlers::TrimPool(Call& call) {
  if (!call.Succeeded()) return;
  Locate(call);
  std::optional<int> device;
  Tell(call, [&](Tracker&, Devices& devices) {
    const auto pool = devices.PoolOf(call['k']);
    if (pool && devices.ledger().IsPoolTorchs(pool->device)) device = pool->device;
  });
  if (device) ReadTorchsPool(call, *device);
}

void handlers::ImportVirtual(Call& call) {
  if (!call.Succeeded()) return;
  Locate(call);
  Tell(call, [&](Tracker&, Devices& devices) {
    devices.ledger().OnCreate(call.At<uint64_t>('r'), {DeviceKind::kImported, call.device});
  });
}

void handlers::RetainVirtual(Call& call) {
  if (!call.Succeeded()) return;
  Tell(call, [&](Tracker&, Devices& devices) {
    devices.ledger().OnRetain(call.At<uint64_t>('r'), call['a']);
  });
}

void handlers::ReleaseVirtual(Call& call) {
  if (call.returned && !Freed(call)) return;
  Tell(call, [&](Tracker&, Devices& devices) {
    if (call.returned) devices.ledger().OnRelease(call['k'], call.ticket);
    call.ticket = devices.ledger().Now();
  });
}

void handlers::MapVirtual(Call& call) {
  if (!call.Succeeded()) return;
  Tell(call, [&](Tracker&, Devices& devices) {
    devices.ledger().OnMap(Range::Of(call['a'], call['n']), call['k']);
  });
}

void handlers::CreateArray(Call& call) {
  if (!IsSettled(call)) return;
  const auto& shape = call.At<const abi::Array2d>('m');
  AddArray(call, {shape.width, shape.height, 0, shape.format, shape.channels, 0});
}

void handlers::CreateArray3d(Call& call) {
  if (IsSettled(call)) AddArray(call, call.At<const abi::Array3d>('m'));
}

void handlers::DestroyArray(Call& call) {
  if (call.returned && !Freed(call)) return;
  Tell(call, [&](Tracker&, Devices& devices) {
    if (call.returned) {
      devices.ledger().OnFree({call.memo, call.memo}, call.ticket);
      devices.ForgetArray(call['a'], call.memo);
    } else {
      call.memo = devices.ArrayOf(call['a']).address;
      call.ticket = devices.ledger().BeforeFree({call.memo, call.memo});
    }
  });
}

}  // namespace whoholds::hooks::cuda
