// The shim's own calls of the driver: questions, and under --verify-device reads.
#pragma once

#include "hooks/cuda/call.h"
#include "platform/helper_thread.h"

namespace whoholds::hooks::cuda {

// Calls a function of the driver by its symbol. Returns its error; a driver that lacks it gives one
// too.
class DriverFunction {
 public:
  explicit constexpr DriverFunction(const char* symbol) : symbol_(symbol) {}

  template <typename... Arguments>
  int operator()(Arguments... arguments) {
    void* address = Address();
    return address != nullptr ? reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) : -1;
  }

 private:
  void* Address();

  const char* symbol_;
  std::atomic<void*> address_{nullptr};
  std::atomic<bool> searched_{false};
};

// While one lives, this thread's calls of the driver are not the program's.
class OwnCalls {
 public:
  OwnCalls() : outer_(std::exchange(current_call, &call_)) {}
  OwnCalls(const OwnCalls&) = delete;
  OwnCalls& operator=(const OwnCalls&) = delete;
  ~OwnCalls() { current_call = outer_; }

 private:
  Call call_;
  Call* outer_;
};

uint64_t CurrentContext();

// For a watch that begins late: tells the tracker of the GPUs that have a context already. False if
// the driver has not started.
bool NameGpusInUse();

// For an errand of many questions: whoever asked has stopped waiting, and may free what it reads.
bool IsCalledOff();

// Runs an errand that only asks the driver questions, in the call's context: on this thread, or on
// the helper if this one is inside a callback or has another context. False if it did not finish.
bool Ask(const Call& call, platform::Errand& errand);

// Of the GPU of the call's context, or else of the current one.
recording::Room AskForRoom(const Call& call = {});

}  // namespace whoholds::hooks::cuda
