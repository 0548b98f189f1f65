// What the files of the C API share. include/whoholds/whoholds.h declares its functions.
#pragma once

#include <string>

#include "absl/functional/function_ref.h"
#include "preload/answer.h"
#include "tracker/session.h"

namespace whoholds::preload {

// Runs `work` under the shim's lock if the process is watched, and returns its status.
whoholds_status WithTracker(absl::FunctionRef<whoholds_status(tracker::Tracker&)> work);
// The same whether or not it is watched: the tracker may be null.
whoholds_status WithLock(absl::FunctionRef<whoholds_status(tracker::Tracker*)> work);

// Both inside the lock.
void DescribeSubject(tracker::Tracker& tracker, Subject& subject);
// Short, and on one line.
std::string CleanName(const char* name);
inline constexpr size_t kLongestName = 200;

// Of all the heap, since the answer must not depend on how much is at stake.
whoholds_status TakeWholeSnapshot();

// Hands an answer to a caller who may not want it.
void Deliver(whoholds_answer* made, whoholds_answer** answer);

}  // namespace whoholds::preload
