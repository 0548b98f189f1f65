// The calls that copy or fill. Addresses are unified, so none needs to say which side is where.

#include "hooks/cuda/handlers.h"
#include "hooks/cuda/transfer.h"

namespace whoholds::hooks::cuda {
namespace {

Transfer::Side SideOf(const abi::Side3d& side, const Devices& devices) {
  Transfer::Side whole{side.type == abi::kHostMemory ? side.host : side.device, side.pitch,
                       side.pitch * side.height};
  if (side.type == abi::kArrayMemory) {
    const Devices::Array array = devices.ArrayOf(side.array);
    if (array.address == 0) return {};
    whole = {array.address, array.pitch, array.pitch * array.height};
  }
  whole.address += (side.z * whole.layer) + (side.y * whole.pitch) + side.x;
  return whole;
}

abi::Side3d In3d(const abi::Side2d& side) {
  return {.x = side.x,
          .y = side.y,
          .type = side.type,
          .host = side.host,
          .device = side.device,
          .array = side.array,
          .pitch = side.pitch};
}

abi::Copy3d In3d(const abi::BatchCopy& copy, const Devices& devices) {
  uint64_t element = 1;
  for (const abi::BatchSide& side : {copy.from, copy.to}) {
    if (side.type == abi::BatchSide::kArray) element = devices.ArrayOf(side.base).element_size;
  }
  const auto convert = [&](const abi::BatchSide& side) -> abi::Side3d {
    if (side.type == abi::BatchSide::kArray) {
      return {.x = side.row_or_x * element,
              .y = side.rows_or_y,
              .z = side.z,
              .type = abi::kArrayMemory,
              .array = side.base};
    }
    return {.type = abi::kUnifiedMemory,
            .device = side.base,
            .pitch = (side.row_or_x != 0 ? side.row_or_x : copy.width) * element,
            .height = side.rows_or_y != 0 ? side.rows_or_y : copy.height};
  };
  return {convert(copy.from), convert(copy.to), copy.width * element, copy.height, copy.depth};
}

void Report(Tracker& tracker, const Transfer& copy) {
  if (!tracker::IsLarge(copy.Bytes())) return;
  tracker::Layout layout{recording::DType::kU8,
                         recording::DType::kU8,
                         {{copy.depth, copy.from.layer, copy.to.layer},
                          {copy.height, copy.from.pitch, copy.to.pitch},
                          {copy.width, 1, 1}}};
  tracker.OnTensorCopy(copy.to.address, copy.from.address, std::move(layout), {});
}

// `most` is at least the number of bytes written.
void Wrote(Call& call, uint64_t most, absl::FunctionRef<void(Tracker&, Devices&)> report) {
  if (!tracker::IsLarge(most)) return;
  Tell(call, [&](Tracker& t, Devices& devices) {
    if (!IsCaptured(call, devices)) report(t, devices);
  });
}

constexpr uint64_t kUnknownSize = UINT64_MAX - 1;

}  // namespace

Transfer ToTransfer(const abi::Copy3d& copy, const Devices& devices) {
  return {SideOf(copy.to, devices), SideOf(copy.from, devices), copy.width, copy.height,
          copy.depth};
}

void handlers::Copy(Call& call) {
  if (!call.Succeeded()) return;
  Wrote(call, call['n'], [&](Tracker& t, Devices& devices) {
    t.OnCopy(call.Has('D') ? devices.ArrayOf(call['D']).address + call['o'] : call['d'],
             call.Has('S') ? devices.ArrayOf(call['S']).address + call['O'] : call['s'], call['n']);
  });
}

void handlers::Copy2d(Call& call) {
  if (!call.Succeeded()) return;
  const auto& copy = call.At<const abi::Copy2d>('m');
  Wrote(call, copy.width * copy.height, [&](Tracker& t, Devices& devices) {
    Report(t, ToTransfer({In3d(copy.from), In3d(copy.to), copy.width, copy.height, 1}, devices));
  });
}

void handlers::Copy3d(Call& call) {
  if (!call.Succeeded()) return;
  const auto& copy = call.At<const abi::Copy3d>('m');
  Wrote(call, copy.width * copy.height * copy.depth,
        [&](Tracker& t, Devices& devices) { Report(t, ToTransfer(copy, devices)); });
}

void handlers::CopyBatch(Call& call) {
  if (!call.Succeeded() || call['n'] == 0) return;
  const std::span sizes(&call.At<const uint64_t>('m'), call['n']);
  Wrote(call, std::ranges::max(sizes), [&](Tracker& t, Devices&) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (!tracker::IsLarge(sizes[i])) continue;
      t.OnCopy((&call.At<const uint64_t>('d'))[i], (&call.At<const uint64_t>('s'))[i], sizes[i]);
    }
  });
}

void handlers::CopyBatch3d(Call& call) {
  if (!call.Succeeded()) return;
  Wrote(call, kUnknownSize, [&](Tracker& t, Devices& devices) {
    for (const abi::BatchCopy& copy :
         std::span(&call.At<const abi::BatchCopy>('m'), call.Has('n') ? call['n'] : 1)) {
      Report(t, ToTransfer(In3d(copy, devices), devices));
    }
  });
}

void handlers::Fill(Call& call) {
  if (!call.Succeeded()) return;
  const uint64_t element = call.Has('u') ? 4 : call.Has('w') ? 2 : 1;
  const uint64_t size = (SaturatingSub(call['y'], 1) * call['t']) + (call['n'] * element);
  Wrote(call, size, [&](Tracker& t, Devices&) { t.OnCopy(call['d'], 0, size); });
}

void handlers::Decompress(Call& call) {
  if (!call.Succeeded()) return;
  Wrote(call, kUnknownSize, [&](Tracker& t, Devices&) {
    for (const abi::Decompression& each :
         std::span(&call.At<const abi::Decompression>('m'), call['n'])) {
      t.OnCopy(each.to, 0, each.to_size);
    }
  });
}

}  // namespace whoholds::hooks::cuda
