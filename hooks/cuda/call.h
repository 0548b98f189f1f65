// One call of the driver, in the form that both back ends hand to its handler.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "hooks/cuda/entry_points.h"
#include "tracker/device/devices.h"
#include "tracker/session.h"

namespace whoholds::hooks::cuda {

using tracker::Devices;
using tracker::Tracker;

struct Call;

struct EntryPoint {
  const char* name;
  uint32_t id;
  int since;
  bool per_thread;
  std::string_view parameters;
  void (*handler)(Call&);  // Called before the driver's function and after it.
};

// Six in registers, and a handle of 64 bytes on the stack.
inline constexpr size_t kMostWords = 14;

struct Call {
  const EntryPoint* entry = nullptr;
  std::array<uint64_t, kMostWords> words{};
  bool returned = false;
  int result = 0;
  bool in_callback = false;    // CUPTI's, from which the driver must not be called.
  bool seen_by_cupti = false;  // As well as by a wrapper.
  bool counted = false;
  uint32_t subscription = 0;  // In a callback: `ended_subscriptions` when it began.
  uint64_t context = 0;
  int device = 0;
  tracker::Ticket ticket{};
  uint64_t memo = 0;  // The handler's own, from before the call to after it.

  bool Has(char letter) const { return entry->parameters.find(letter) != std::string_view::npos; }
  // Zero for a parameter that this entry point does not have.
  uint64_t operator[](char letter) const;
  template <typename T>
  T& At(char letter) const {
    return *reinterpret_cast<T*>((*this)[letter]);
  }
  bool Succeeded() const { return returned && result == 0; }
  // The stream, with the thread's own told from every other thread's.
  uint64_t Stream() const;
};

#define WHOHOLDS_ROW(name, ...) kIndexOf_##name,
#define WHOHOLDS_TWIN(name, id, suffix, ...) kIndexOf_##name, kIndexOf_##name##suffix,
enum EntryIndex : size_t { WHOHOLDS_CUDA_ENTRY_POINTS(WHOHOLDS_ROW, WHOHOLDS_TWIN) kEntryCount };
#undef WHOHOLDS_ROW
#undef WHOHOLDS_TWIN

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): its definition is constinit.
extern const std::array<EntryPoint, kEntryCount> kEntryPoints;

// Runs the handler. The shim's own calls, and the driver's calls of itself, are not handled.
void Handle(Call& call);
inline thread_local Call* current_call = nullptr;

// CUPTI tells nobody of the return of a call that was under way when a subscription ended.
inline constinit std::atomic<uint32_t> ended_subscriptions{0};
inline void ForgetAbandonedCall() {
  if (current_call != nullptr && current_call->in_callback &&
      current_call->subscription != ended_subscriptions)
    current_call = nullptr;
}

recording::CudaMode Mode();
// Which back ends are telling the tracker.
inline constinit std::atomic<bool> wrappers_were_used{false};
inline constinit std::atomic<bool> cupti_is_running{false};

// Fills in the call's context and device: those of its stream, or else the current ones.
void Locate(Call& call);
// Hands the tracker to `event`, and counts the call.
void Tell(Call& call, absl::FunctionRef<void(Tracker&, Devices&)> event);
void NoteGap(std::string_view what, std::string_view why, std::string_view subject = "");

// Whether the call was only recorded into a graph.
inline constinit std::atomic<size_t> open_captures{0};
bool IsCaptured(const Call& call, Devices& devices);

}  // namespace whoholds::hooks::cuda
