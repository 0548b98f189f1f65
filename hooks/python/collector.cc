#include "hooks/python/collector.h"

#include <atomic>
#include <cstddef>
#include <utility>

#include "platform/memory.h"

namespace whoholds::hooks::python {
namespace {

struct Generation {
  Link list;
  int threshold;
  int count;
};
static_assert(sizeof(Generation) == size_of::kGeneration &&
              offsetof(Generation, count) == offset::kGenerationCount);

Generation* generations = nullptr;
OnCollection on_collection = nullptr;
Object* callback = nullptr;
Object* canary = nullptr;       // Only its own reference keeps it alive.
Object* watcher = nullptr;      // A weak reference to the canary.
Object* old_watcher = nullptr;  // Dropped any sooner, it would count as collected.
std::atomic<uint64_t> last_frozen{0};

template <typename T>
T& At(void* base, size_t at) {
  return *reinterpret_cast<T*>(static_cast<char*>(base) + at);
}

Link& FrozenList() { return At<Link>(generations, py.layout.frozen_list); }
int& Collecting() { return At<int>(generations, py.layout.collecting); }

const Object* DoNothing(const Object* /*self*/, const Object* /*argument*/) { return NewNone(); }

Object* NewBuiltin() {
  struct Definition {
    const char* name;
    decltype(&DoNothing) function;
    int flags;
    const char* documentation;
  };
  static_assert(sizeof(Definition) == size_of::kMethod &&
                offsetof(Definition, function) == offset::kMethodFunction &&
                offsetof(Definition, flags) == offset::kMethodFlags);
  static constexpr Definition kDefinition{"whoholds", DoNothing, kTakesArguments, nullptr};
  return py.PyCMethod_New(&kDefinition, nullptr, nullptr, nullptr);
}

void MakeCanary() {
  canary = NewBuiltin();
  watcher = canary != nullptr ? py.PyWeakref_NewRef(canary, callback) : nullptr;
  if (watcher == nullptr) py.PyErr_Clear();
  if (canary != nullptr) At<Object*>(canary, offset::kBuiltinFunctionSelf) = canary;
  last_frozen = FrozenList().previous;
}

void Release(Object* old_canary) {
  if (old_canary != nullptr)
    py.Py_DecRef(std::exchange(At<Object*>(old_canary, offset::kBuiltinFunctionSelf), nullptr));
}

// The list's own head is the one link that is no object. It lies in the collector's stack frame,
// and so is the nearest above this one. Objects can be near too, just beyond a thread's stack.
const Link* HeadOfList(const Object* member) {
  const auto here = reinterpret_cast<uint64_t>(__builtin_frame_address(0));
  const Link* const start = Link::Of(member);
  const Link* head = nullptr;
  uint64_t nearest = 64 * kKiB;
  for (const Link* link = start->Next(); link != start && link != nullptr; link = link->Next()) {
    const uint64_t distance = reinterpret_cast<uint64_t>(link) - here;
    if (distance >= nearest) continue;
    nearest = distance;
    head = link;
  }
  return head;
}

// A full collection starts once enough objects have survived the middle generation. Take our two
// weak references out of that count, so that it starts when it would have without us.
void UncountSurvivors() {
  if (!py.layout.survivors) return;
  auto& pending = At<int64_t>(generations, *py.layout.survivors);
  const bool was_middle = generations[1].count == 0 && generations[2].count > 0;
  if (was_middle && pending >= 2) pending -= 2;
}

const Object* CanaryDied(const Object* /*self*/, const Object* const* arguments, size_t /*count*/,
                         const Object* /*names*/) {
  if (arguments[0] != watcher) return NewNone();
  Object* const dead = std::exchange(canary, nullptr);
  if (on_collection != nullptr) on_collection(HeadOfList(dead), &Collecting());
  UncountSurvivors();
  const UncountedAllocations uncounted;
  py.Py_DecRef(std::exchange(old_watcher, std::exchange(watcher, nullptr)));
  if (on_collection != nullptr) MakeCanary();
  Release(dead);
  return NewNone();
}

}  // namespace

const Object* NewNone() {
  py.Py_IncRef(py._Py_NoneStruct);
  return py._Py_NoneStruct;
}

Object* NewFunction(RawFunction function) {
  Object* made = NewBuiltin();
  if (made != nullptr) At<RawFunction>(made, offset::kBuiltinFunctionCall) = function;
  return made;
}

UncountedAllocations::UncountedAllocations() : was_enabled_(py.PyGC_Disable() != 0) {
  if (generations != nullptr) count_ = generations[0].count;
}

UncountedAllocations::~UncountedAllocations() {
  if (generations != nullptr) generations[0].count = count_;
  if (was_enabled_) py.PyGC_Enable();
}

bool ArmCanary(OnCollection on_each) {
  {
    // A new object is the last of the youngest generation, so its link leads to the collector.
    const bool was_enabled = py.PyGC_Disable() != 0;
    callback = NewFunction(CanaryDied);
    if (was_enabled) py.PyGC_Enable();
  }
  if (callback == nullptr) {
    py.PyErr_Clear();
    return false;
  }
  generations = reinterpret_cast<Generation*>(const_cast<Link*>(Link::Of(callback)->Next()));
  --generations[0].count;
  for (const Link* list : CollectorLists()) {
    const bool is_list =
        platform::IsReadable(list->next & ~kLinkFlagBits) && list->Next()->Previous() == list;
    if (!is_list) return false;
  }
  const UncountedAllocations uncounted;
  on_collection = on_each;
  MakeCanary();
  return true;
}

void DisarmCanary() {
  on_collection = nullptr;
  if (canary == nullptr) return;
  const UncountedAllocations uncounted;
  py.Py_DecRef(std::exchange(watcher, nullptr));
  Release(std::exchange(canary, nullptr));
}

bool CanaryMayBeFrozen() {
  return on_collection != nullptr &&
         std::atomic_ref(FrozenList().previous).load(std::memory_order_relaxed) != last_frozen;
}

void RenewCanary() {
  // During a collection the canary may be on its way to the callback.
  if (IsCollecting()) return;
  const OnCollection on_each = on_collection;
  DisarmCanary();
  const UncountedAllocations uncounted;
  py.Py_DecRef(std::exchange(old_watcher, nullptr));
  on_collection = on_each;
  MakeCanary();
}

bool IsCollecting() { return Collecting() != 0; }

std::array<const Link*, kGenerations + 1> CollectorLists() {
  return {&generations[0].list, &generations[1].list, &generations[2].list, &FrozenList()};
}

}  // namespace whoholds::hooks::python
