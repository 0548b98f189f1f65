// Hears of every collection without an entry in gc.callbacks, and borrows its list of garbage.
//
// The canary is an object of ours that only refers to itself, and so is garbage in every
// collection. Its weak reference's callback runs before any finalizer, while all the garbage is
// intact and on one list with it.
#pragma once

#include <array>

#include "hooks/python/api.h"

namespace whoholds::hooks::python {

// `collecting` is nonzero until the collection ends. `garbage` is null if it could not be found.
using OnCollection = void (*)(const Link* garbage, const int* collecting);

// These need the GIL, and may not run inside RunExclusive. False if the collector is not as
// expected.
bool ArmCanary(OnCollection callback);
void DisarmCanary();

// After gc.freeze() the canary is never collected, so a new one is needed. The test needs no GIL.
bool CanaryMayBeFrozen();
void RenewCanary();

bool IsCollecting();
// The lists that hold every tracked object between collections.
std::array<const Link*, kGenerations + 1> CollectorLists();

// A Python function that calls `function`, past the checks that could raise RecursionError.
using RawFunction = const Object* (*)(const Object* self, const Object* const* arguments,
                                      size_t count, const Object* names);
Object* NewFunction(RawFunction function);
const Object* NewNone();

// Python objects that are made in this scope start no collection, and bring none closer.
class UncountedAllocations {
 public:
  UncountedAllocations();
  UncountedAllocations(const UncountedAllocations&) = delete;
  UncountedAllocations& operator=(const UncountedAllocations&) = delete;
  ~UncountedAllocations();

 private:
  bool was_enabled_;
  int count_ = 0;
};

}  // namespace whoholds::hooks::python
