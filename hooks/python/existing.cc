#include "hooks/python/existing.h"

#include <algorithm>

#include "hooks/python/array.h"
#include "hooks/python/collector.h"
#include "hooks/python/object_marks.h"
#include "hooks/python/objects.h"
#include "hooks/python/roots.h"
#include "hooks/torch/tensor.h"

namespace whoholds::hooks::python {
namespace {

using Kind = Objects::Kind;

Range BufferOfObject(Objects& objects, const Object* object) {
  switch (objects.KindOf(object)) {
    case Kind::kArray:
      return Array(object).OwnsData() ? objects.ViewOf(object) : Range{};
    case Kind::kByteArray:
      return Range::Of(Field<uint64_t>(object, offset::kByteArrayData),
                       Field<uint64_t>(object, offset::kByteArrayCapacity));
    case Kind::kText:
      // A subclass's instance may have a header in front of it.
      return Is(object, kBytesFamily) && !Is(object, kHeapType)
                 ? Range::At(object, BasicSizeOf(TypeOf(object)) + LengthOf(object))
                 : Range{};
    default:
      return {};
  }
}

ExistingBuffer BufferOfStorage(uint64_t storage) {
  const bool is_known = torch::CalibrationState() == torch::Calibration::kDone;
  const auto words = torch::Words<torch::kStorageWords>(storage);
  const size_t first = is_known ? torch::TensorOffsets().data : 2;
  const torch::DataPointer data(&words[first]);
  const uint64_t size = words[first + torch::kSizeAfterData];
  const torch::Device device = data.device();
  if (!data.IsOwned() || (device.type != 0 && device.type != torch::Device::kCuda)) return {};
  if (device.type == 0) return {Range::Of(data.address(), size), std::nullopt};
  return {Range::Of(data.address(), size), device.index};
}

}  // namespace

void ForEachExistingBuffer(
    tracker::Tracker& tracker,
    absl::FunctionRef<void(ExistingBuffer buffer, const std::string& holder)> visit) {
  const uint64_t min_size = tracker.options().min_size;
  Objects objects(tracker.blocks(), min_size);
  ObjectMarks seen = MarkRootHolders(1);
  std::vector<Ref> waiting;
  std::vector<Reference> hidden;
  const auto explore = [&](const Object* start, Label holder) {
    for (waiting.emplace_back(Ref::kPython, start); !waiting.empty();) {
      const Ref next = waiting.back();
      waiting.pop_back();
      if (next.kind() == Ref::kBlock || seen.Get(next.address()) != 0) continue;
      seen.Set(next.address(), 1);
      const auto first = static_cast<ptrdiff_t>(waiting.size());
      ExistingBuffer buffer;
      hidden.clear();
      if (const auto* object = next.As<Object>(); next.kind() == Ref::kPython) {
        objects.AddReferents(object, waiting);
        if (objects.MayHoldMemory(object)) objects.AddHiddenReferences(object, hidden);
        buffer.addresses = BufferOfObject(objects, object);
      } else {
        hidden = objects.native().Describe(next).references;
        if (next.kind() == Ref::kStorage) buffer = BufferOfStorage(next.address());
      }
      for (const Reference& each : hidden) waiting.push_back(each.target);
      // Of two equal blocks the first counts as the original, so keep the program's own order.
      std::reverse(waiting.begin() + first, waiting.end());
      if (buffer.addresses.size() >= (buffer.gpu ? 1 : min_size)) visit(buffer, holder());
    }
  };
  for (const bool with_libraries : {false, true}) {
    ForEachRoot(objects, with_libraries, [&](const Root& each) {
      const auto& [root, kind, counted, label, frame, name] = each;
      if (with_libraries || kind != EdgeKind::kLibraryRoot) explore(root, label);
    });
  }
  for (const Link* list : CollectorLists()) {
    for (const Link* link = list->Next(); link != list; link = link->Next())
      explore(link->object(), [] { return std::string(); });
  }
}

}  // namespace whoholds::hooks::python
