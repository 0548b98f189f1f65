#include "hooks/cuda/cupti.h"

#include <dlfcn.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "hooks/cuda/driver.h"
#include "hooks/cuda/handlers.h"
#include "hooks/hook.h"
#include "hooks/libc/lookups.h"
#include "platform/process.h"

namespace whoholds::hooks::cuda {
namespace {

using recording::CudaMode;

constexpr int kNotInitialized = 15;

constinit std::atomic<bool> was_injected{false};
constinit std::atomic<bool> came_late{false};
constinit std::atomic<bool> yielded{false};
constinit std::atomic<void*> subscriber{nullptr};
int (*unsubscribe)(void*) = nullptr;
int64_t subscribed_in = 0;  // The process.

constinit thread_local Call callback_call;

// The parameters come as a structure with a field for each.
void Unpack(const char* fields, Call& call) {
  size_t at = 0;
  size_t index = 0;
  for (const char letter : call.entry->parameters) {
    if (letter == 'h') return;
    const bool is_int = std::string_view("vlui").find(letter) != std::string_view::npos;
    const size_t size = letter == 'b' ? 1 : letter == 'w' ? 2 : is_int ? 4 : 8;
    at = RoundUp(at, size);
    std::memcpy(&call.words[index++], fields + at, size);
    at += size;
  }
}

void Lose(std::string_view how) {
  if (!cupti_is_running.exchange(false) || (wrappers_were_used && !came_late)) return;
  NoteGap("cuda calls", ", so later calls of the driver were not seen", how);
}

void Unsubscribe() {
  void* handle = subscriber.exchange(nullptr);
  if (handle == nullptr) return;
  // CUPTI is of no use in a forked child, and may wait there for a thread of its parent's.
  if (subscribed_in == platform::ProcessId()) unsubscribe(handle);
  ++ended_subscriptions;
}

void Callback(void* /*unused*/, int domain, uint32_t id, const abi::CallbackData* data) {
  if (domain == abi::kStateDomain && id == abi::kFatalError) {
    subscriber = nullptr;
    Lose("CUPTI failed");
  }
  if (domain != abi::kDriverDomain) return;
  ForgetAbandonedCall();
  Call& call = callback_call;
  if (current_call == nullptr && data->is_exit == 0) {
    const auto* entry = std::ranges::find(kEntryPoints, id, &EntryPoint::id);
    if (entry == kEntryPoints.end()) return;
    current_call = &(call = {.entry = entry,
                             .in_callback = true,
                             .subscription = ended_subscriptions,
                             .context = data->context});
    Unpack(data->parameters, call);
    Handle(call);
  } else if (current_call == &call && data->is_exit != 0 && call.entry->id == id) {
    call.returned = true;
    call.result = *data->result;
    call.context = data->context;
    Handle(call);
    current_call = nullptr;
  } else if (current_call != nullptr) {
    current_call->seen_by_cupti = true;
  }
}

void* OpenIn(std::string_view base, std::initializer_list<const char*> folders) {
  for (const char* folder : folders) {
    for (const int major : {13, 12}) {
      std::array<char, PATH_MAX> path{};
      std::snprintf(path.data(), path.size(), "%.*s%slibcupti.so.%d", static_cast<int>(base.size()),
                    base.data(), folder, major);
      if (void* library = dlopen(path.data(), RTLD_LAZY)) return library;
    }
  }
  return nullptr;
}

// Empty outside Python.
std::string_view PackagesFolder() {
  constexpr std::string_view kEnd = "-packages/";
  std::string_view folder;
  platform::ForEachModule([&](const platform::Module& module) {
    const std::string_view path = module.name;
    const size_t at = path.find(kEnd);
    if (at != std::string_view::npos) folder = path.substr(0, at + kEnd.size());
  });
  return folder;
}

// The first library of that name is the one that a later `import torch` gets, and a second copy
// would take the slot from under it. So the program's own come first.
void* OpenCupti() {
  const auto home_of = [](const char* symbol) -> std::string_view {
    const auto module =
        platform::ModuleAt(reinterpret_cast<uint64_t>(platform::FindNextExport(symbol)));
    return module ? module->name : "";
  };
  if (const auto loaded = home_of("cuptiUnsubscribe"); !loaded.empty())
    return dlopen(loaded.data(), RTLD_LAZY);
  if (const char* chosen = std::getenv("WHOHOLDS_CUPTI")) return dlopen(chosen, RTLD_LAZY);
  const std::string_view packages = PackagesFolder();
  const std::string_view runtime = home_of("cudaRuntimeGetVersion");
  void* library =
      packages.empty() ? nullptr : OpenIn(packages, {"nvidia/cu13/lib/", "nvidia/cuda_cupti/lib/"});
  if (library == nullptr && !runtime.empty()) {
    library = OpenIn(runtime.substr(0, runtime.rfind('/') + 1), {"", "../extras/CUPTI/lib64/"});
  }
  return library != nullptr
             ? library
             : OpenIn("", {"", "/usr/local/cuda/lib64/", "/usr/local/cuda/extras/CUPTI/lib64/"});
}

// Returns what went wrong, or null.
const char* Subscribe() {
  if (yielded) return "a profiler came first to CUPTI's one slot";
  void* library = OpenCupti();
  const auto find = [&]<typename Function>(const char* symbol, Function*& function) {
    function =
        reinterpret_cast<Function*>(library != nullptr ? PlainLookup(library, symbol) : nullptr);
    return function != nullptr;
  };
  int (*subscribe)(void**, decltype(&Callback), void*) = nullptr;
  int (*enable)(uint32_t, void*, int, uint32_t) = nullptr;
  if (!find("cuptiSubscribe", subscribe) || !find("cuptiEnableCallback", enable) ||
      !find("cuptiUnsubscribe", unsubscribe)) {
    dlerror();
    return "libcupti was not found; set WHOHOLDS_CUPTI to its path";
  }
  void* handle = nullptr;
  if (const int error = subscribe(&handle, Callback, nullptr); error != 0) {
    return error == abi::kSubscriberExists ? "a profiler or debugger has CUPTI's one slot"
                                           : "CUPTI refused to start with this driver";
  }
  // An older CUPTI refuses the ids that it does not have.
  for (const EntryPoint& entry : kEntryPoints) {
    if (entry.id != 0) enable(1, handle, abi::kDriverDomain, entry.id);
  }
  enable(1, handle, abi::kStateDomain, abi::kFatalError);
  subscribed_in = platform::ProcessId();
  subscriber = handle;
  cupti_is_running = true;
  return nullptr;
}

template <typename... Words>
int AfterYielding(const char* symbol, Words... words) {
  YieldCupti();
  void* real = platform::FindNextExport(symbol);
  return real != nullptr ? reinterpret_cast<int (*)(Words...)>(real)(words...) : kNotInitialized;
}

}  // namespace

bool WantsInjection() {
  const CudaMode mode = Mode();
  return tracker::IsWatching() && (mode == CudaMode::kCupti || mode == CudaMode::kBoth ||
                                   (mode == CudaMode::kAuto && !wrappers_were_used));
}

void ExpectInjection() {
  if (was_injected || (Mode() != CudaMode::kCupti && Mode() != CudaMode::kBoth)) return;
  NoteGap("cupti",
          "the driver did not load whoholds: it never started, or CUDA_INJECTION64_PATH names "
          "another tool");
}

void FollowRunningDriver() {
  came_late = true;
  if (subscriber != nullptr) return;
  const char* problem = Mode() == CudaMode::kWrappers ? "--cuda wrappers was given" : Subscribe();
  if (problem != nullptr) {
    NoteGap("cuda calls", problem,
            "the runtime was in use before watching began, so only torch's tensors were seen: ");
  }
}

void LeaveRunningDriver() {
  cupti_is_running = false;
  Unsubscribe();
}

bool IsSubscription(const char* symbol) {
  const std::string_view name = symbol;
  return name == "cuptiSubscribe" || name == "cuptiSubscribe_v2" || name == "cuptiFinalize";
}

void YieldCupti() {
  yielded = true;
  Unsubscribe();
  Lose("a profiler was given CUPTI's one slot");
}

// The driver calls this from inside cuInit, so no callback tells of that call.
WHOHOLDS_HOOK("InitializeInjection", int, InitializeInjection, ()) {
  if (!WantsInjection() || was_injected.exchange(true)) return 1;
  tracker::Observe(
      [](Tracker& t) { t.Note("cupti", true, "the driver loaded whoholds as its tool"); });
  if (const char* problem = Subscribe()) {
    NoteGap(wrappers_were_used ? "cupti" : "cuda calls", problem);
  } else if (!wrappers_were_used) {
    Call call{.entry = &kEntryPoints[kIndexOf_cuInit], .returned = true, .in_callback = true};
    Handle(call);
  }
  return 1;
}

WHOHOLDS_HOOK("cuptiSubscribe", int, CuptiSubscribe, (void* handle, void* callback, void* data)) {
  return AfterYielding("cuptiSubscribe", handle, callback, data);
}

// A program that probes for this finds ours even beside an old CUPTI, and must still be served.
WHOHOLDS_HOOK("cuptiSubscribe_v2", int, CuptiSubscribeV2,
              (void* handle, void* callback, void* data, void* options)) {
  const bool exists = platform::FindNextExport("cuptiSubscribe_v2") != nullptr;
  return AfterYielding(exists ? "cuptiSubscribe_v2" : "cuptiSubscribe", handle, callback, data,
                       options);
}

WHOHOLDS_HOOK("cuptiFinalize", int, CuptiFinalize, ()) { return AfterYielding("cuptiFinalize"); }

}  // namespace whoholds::hooks::cuda
