// The moments at which a program sleeps, starts another or ends.

#include "hooks/cuda/call.h"
#include "hooks/python/interpreter.h"
#include "hooks/python/safe_points.h"
#include "hooks/win32/commit_ledger.h"
#include "hooks/win32/hook.h"
#include "hooks/win32/install.h"
#include "platform/windows/inject.h"

namespace whoholds::hooks::win32 {
namespace {

using nt::Status;
using platform::kMillisecond;
using platform::Nanoseconds;

constexpr Nanoseconds kShortestSleep = 20 * kMillisecond;
constexpr Nanoseconds kLongestSleep = 3600 * platform::kSecond;

constinit std::string_view handoff_for_children;
constinit std::array<wchar_t, 2048> own_path{};

void BeforeWait(Nanoseconds duration, const void* caller) {
  if (platform::IsUnobserved()) return;
  const nt::LastErrorKept kept;
  python::BeforeSleep(caller);
  Observe([&](Tracker& t) {
    t.OnSleep(std::min(duration, kLongestSleep));
    CommitLedger::Of(t).Sample();
  });
}

void BeforeSleep(Nanoseconds duration, const void* caller) {
  if (duration >= kShortestSleep) BeforeWait(duration, caller);
}

void SleepFor(Original<void(DWORD)> real, DWORD milliseconds) {
  BeforeSleep(milliseconds * kMillisecond, real.caller);
  real(milliseconds);
}

DWORD SleepAlertably(Original<DWORD(DWORD, BOOL)> real, DWORD milliseconds, BOOL alertable) {
  BeforeSleep(milliseconds * kMillisecond, real.caller);
  return real(milliseconds, alertable);
}

// time.sleep, from Python 3.11 on. A time that is counted from now is negative.
BOOL SetTimer(Original<BOOL(HANDLE, const int64_t*, LONG, void*, void*, void*, ULONG)> real,
              HANDLE timer, const int64_t* due, LONG period, void* routine, void* argument,
              void* reason, ULONG slack) {
  if (*due < 0) BeforeSleep(std::min<Nanoseconds>(-*due, kLongestSleep / 100) * 100, real.caller);
  return real(timer, due, period, routine, argument, reason, slack);
}

// In 3.10 the main thread sleeps by waiting for Ctrl-C. Any other wait may be for a lock.
DWORD Wait(Original<DWORD(HANDLE, DWORD, BOOL)> real, HANDLE object, DWORD milliseconds,
           BOOL alertable) {
  const python::Interpreter* python = python::TheInterpreter();
  if (python != nullptr && milliseconds != INFINITE &&
      milliseconds * kMillisecond >= kShortestSleep) {
    auto* interrupt =
        reinterpret_cast<HANDLE (*)()>(platform::FindExport(python->module, "_PyOS_SigintEvent"));
    if (interrupt != nullptr && interrupt() == object)
      BeforeWait(milliseconds * kMillisecond, real.caller);
  }
  return real(object, milliseconds, alertable);
}

BOOL Terminate(Original<BOOL(HANDLE, UINT)> real, HANDLE process, UINT code) {
  if (IsThisProcess(process)) BeforeWait(0, real.caller);
  return real(process, code);
}

void ExitAtOnce(Original<void(int)> real, int code) {
  python::BeforeExit(real.caller);
  real(code);
}

// The recording is completed later, when the other libraries have freed what they will.
void Exit(Original<void(UINT)> real, UINT code) {
  Observe([](Tracker& t) {
    // The driver's threads are about to die, and the one that reads device bytes.
    if (cuda::wrappers_were_used) t.OnDriverEnding();
    platform::KeepOthersOut();
  });
  real(code);
}

void Follow(HANDLE process, HANDLE thread) {
  const nt::LastErrorKept kept;
  platform::Injection result;
  platform::RunUnobserved(
      [&] { result = platform::Inject(process, thread, own_path.data(), handoff_for_children); });
  if (result.problem == nullptr) return;
  const DWORD id = GetProcessId(process);
  Observe([&](Tracker& t) {
    t.Note("child processes", false,
           "process " + std::to_string(id) + " ran unwatched: " + result.problem);
  });
}

// CreateProcess and all its kin end here, and resume the thread themselves afterwards.
Status Create(Original<Status(HANDLE*, HANDLE*, ACCESS_MASK, ACCESS_MASK, void*, void*, ULONG,
                              ULONG, void*, void*, void*)>
                  real,
              HANDLE* process, HANDLE* thread, ACCESS_MASK process_access,
              ACCESS_MASK thread_access, void* process_name, void* thread_name, ULONG process_flags,
              ULONG thread_flags, void* parameters, void* outcome, void* attributes) {
  constexpr ULONG kSuspended = 1;
  const bool follows = own_path[0] != 0 && parameters != nullptr && !platform::IsUnobserved();
  const Status status =
      real(process, thread, process_access, thread_access, process_name, thread_name, process_flags,
           thread_flags | (follows ? kSuspended : 0), parameters, outcome, attributes);
  if (!follows || !nt::Succeeded(status) || *process == nullptr) return status;
  Follow(*process, *thread);
  if ((thread_flags & kSuspended) == 0) ResumeThread(*thread);
  return status;
}

constexpr std::array kLifetimeHooks = {
    Hook{"Sleep", Reach::kImports, kRoutesOf<SleepFor>},
    Hook{"SleepEx", Reach::kImports, kRoutesOf<SleepAlertably>},
    Hook{"SetWaitableTimerEx", Reach::kPython, kRoutesOf<SetTimer>},
    Hook{"WaitForSingleObjectEx", Reach::kPython, kRoutesOf<Wait>},
    Hook{"TerminateProcess", Reach::kImports, kRoutesOf<Terminate>},
    Hook{"_exit", Reach::kPython, kRoutesOf<ExitAtOnce>},
    Hook{"ExitProcess", Reach::kImports, kRoutesOf<Exit>},
    Hook{"RtlExitUserProcess", Reach::kAll, kRoutesOf<Exit>},
    Hook{"NtCreateUserProcess", Reach::kAll, kRoutesOf<Create>},
};

}  // namespace

std::span<const Hook> LifetimeHooks() { return kLifetimeHooks; }

void FollowChildren(std::string_view handoff) {
  handoff_for_children = handoff;
  const auto self = platform::ModuleAt(reinterpret_cast<uint64_t>(&FollowChildren));
  if (!self) return;
  GetModuleFileNameW(reinterpret_cast<HMODULE>(self->range.begin), own_path.data(),
                     static_cast<DWORD>(own_path.size()));
}

void Ending() {
  Observe([](Tracker& t) {
    t.OnEnd(recording::Ending::kExit);
    CommitLedger::Of(t).Sample();
  });
}

}  // namespace whoholds::hooks::win32
