#include "cli/attach/linux/remote_call.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/attach/linux/borrowed_thread.h"
#include "cli/attach/linux/deputy.h"
#include "cli/attach/linux/round_trip.h"
#include "cli/messages.h"

namespace whoholds::cli {
namespace {

namespace fs = std::filesystem;
using Mapping = Target::Mapping;
using recording::Reply;

constexpr absl::Duration kLongestSearch = absl::Seconds(10);
constexpr absl::Duration kLongestService = absl::Seconds(120);

// The target's modules while one of its threads stands still.
class Modules {
 public:
  Modules(const TargetMemory& memory, std::vector<Mapping> mappings)
      : memory_(memory), mappings_(std::move(mappings)) {}

  const Mapping* At(uint64_t address) const {
    const auto found = std::ranges::find_if(
        mappings_, [&](const Mapping& each) { return each.range.Contains(address); });
    return found != mappings_.end() ? &*found : nullptr;
  }

  // Of the module that the mapping is a part of.
  uint64_t Export(const Mapping& part, const std::string& symbol) const {
    return part.path.starts_with('/') ? memory_.FindExport(StartOf(part), symbol) : 0;
  }

  // Unused bytes after a module's code. libc and the loader come first, as they are never unloaded.
  uint64_t SpareCode(uint64_t size) const {
    for (const char* name : {"/libc.so", "/libc-2.", "/ld-", "/"}) {
      for (const Mapping& each : mappings_) {
        if (!each.executable || !absl::StrContains(each.path, name)) continue;
        const Range spare = each.range.Clip(memory_.FindSpareCode(StartOf(each)));
        if (!spare.empty() && spare.size() >= RoundUp(size, 8))
          return RoundDown(spare.end - size, 8);
      }
    }
    return 0;
  }

  // libc has had dlopen and dlerror only since 2.34. Before, they were in libdl.
  uint64_t LoaderFunction(const std::string& symbol) const {
    const Mapping* libc = LibcCode();
    for (const Mapping& each : mappings_) {
      if (!each.executable || (&each != libc && !absl::StrContains(each.path, "/libdl"))) continue;
      if (const uint64_t address = Export(each, symbol); address != 0) return address;
    }
    return 0;
  }

  const Mapping* LibcCode() const {
    const auto found = std::ranges::find_if(mappings_, [&](const Mapping& each) {
      return each.executable && absl::StrContains(each.path, "/libc") &&
             Export(each, "gnu_get_libc_version") != 0;
    });
    return found != mappings_.end() ? &*found : nullptr;
  }

  // Of the copy of the shim that calls reach, if the process has several.
  uint64_t ShimEntry() const {
    const auto found = std::find_if(mappings_.rbegin(), mappings_.rend(), [](const Mapping& each) {
      return each.executable && IsShim(each);
    });
    return found != mappings_.rend() ? Export(*found, recording::kRemoteSymbol) : 0;
  }

  bool IsLoader(const Mapping& code) const { return Export(code, "_r_debug") != 0; }

  bool HasLoader() const {
    return std::ranges::any_of(mappings_, [&](const Mapping& each) {
      return each.executable && absl::StrContains(each.path, "/ld-") && IsLoader(each);
    });
  }

 private:
  uint64_t StartOf(const Mapping& part) const {
    const Mapping* first = &part;
    while (first != mappings_.data() && (first->offset != 0 || first->path != part.path)) --first;
    return first->range.begin;
  }

  const TargetMemory& memory_;
  std::vector<Mapping> mappings_;
};

// dlopen and pthread_create call malloc and take libc's locks, so the thread must be in neither.
bool IsAtSafePoint(const platform::ThreadStop& stop, const Modules& modules) {
  constexpr int64_t kClone3 = 435;
  constexpr auto kCalledUnderLocks = std::to_array<int64_t>(
      {SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_brk, SYS_clone, kClone3,
       SYS_execve, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_getrandom,
#ifdef SYS_fork
       SYS_fork, SYS_vfork
#endif
      });
  const Mapping* code = modules.At(platform::PlaceOf(stop.registers).pc);
  if (code == nullptr || IsShim(*code) || code->path == "[vdso]" ||
      (absl::StrContains(code->path, "/ld-") && modules.IsLoader(*code))) {
    return false;
  }
  if (stop.call < 0) return modules.Export(*code, "malloc") == 0;
  // A wake-up that has just been sent is the end of a lock, and perhaps not of the only one.
  return stop.was_blocked ||
         (stop.call != SYS_futex && std::ranges::count(kCalledUnderLocks, stop.call) == 0);
}

absl::Status Load(const Target& target, const TargetMemory& memory, BorrowedThread& thread,
                  const Modules& modules, uint64_t scratch, const fs::path& library) {
  // An older process that has no libdl gets the function by which its libc loads plug-ins.
  constexpr uint64_t kAsDlopen = 0x80000000;
  const uint64_t open = modules.LoaderFunction("dlopen");
  memory.Write(scratch, library.c_str(), library.native().size() + 1);
  const absl::StatusOr<uint64_t> handle =
      open != 0 ? thread.Call(open, {scratch, RTLD_NOW})
                : thread.Call(modules.LoaderFunction("__libc_dlopen_mode"),
                              {scratch, RTLD_NOW | kAsDlopen});
  if (!handle.ok() || *handle != 0) return handle.status();
  return absl::FailedPreconditionError(absl::StrCat(
      target.Name(), " could not load the library: ",
      open != 0 ? memory.TextAt(thread.Call(modules.LoaderFunction("dlerror"), {}).value_or(0))
                : "it cannot read " + library.string() + ", or its glibc is too old for that"));
}

// Returns what the shim's entry returned.
absl::StatusOr<uint64_t> HandOver(const Target& target, const TargetMemory& memory,
                                  BorrowedThread& thread, const Modules& modules,
                                  const recording::Request& request, const fs::path& library) {
  const auto libc = [&](const char* name) { return modules.Export(*modules.LibcCode(), name); };
  const uint64_t spare_code = modules.SpareCode(RoundTrip::Code().size());
  if (spare_code == 0)
    return absl::FailedPreconditionError(target.Name() + " has no room for the code of a call");
  absl::StatusOr<uint64_t> scratch = thread.PrepareCalls(spare_code, libc("__errno_location"));
  if (!scratch.ok()) return scratch;

  uint64_t entry = modules.ShimEntry();
  if (entry == 0 && !library.empty()) {
    if (absl::Status loaded = Load(target, memory, thread, modules, *scratch, library);
        !loaded.ok())
      return loaded;
    entry = Modules(memory, target.Mappings().value_or(std::vector<Mapping>())).ShimEntry();
  }
  if (entry == 0) return static_cast<uint64_t>(-EPROTO);
  memory.Write(*scratch, &request, sizeof request);
  return thread.Call(entry, {*scratch});
}

// `attach` holds these signals back.
bool IsInterrupted() {
  sigset_t pending;
  sigpending(&pending);
  return std::ranges::any_of(std::array{SIGINT, SIGTERM, SIGHUP},
                             [&](int signal) { return sigismember(&pending, signal) == 1; });
}

absl::Status CheckCanCall(const Target& target) {
  if (target.Status("Seccomp") == "1")
    return absl::FailedPreconditionError(target.Name() + " is in seccomp's strict mode");
  if (absl::StrContains(target.Status("x86_Thread_features"), "shstk")) {
    return absl::PermissionDeniedError(
        target.Name() + " has a shadow stack, which forbids calls from outside; start it under " +
        "whoholds run");
  }
  return absl::OkStatus();
}

// Tries the threads in turn, until one is at a safe point.
absl::StatusOr<uint64_t> Deliver(const Target& target, const TargetMemory& memory,
                                 const recording::Request& request, const fs::path& library,
                                 pid_t command) {
  const absl::Time deadline = absl::Now() + kLongestSearch;
  for (size_t attempt = 0; absl::Now() < deadline; ++attempt) {
    if (attempt > 0) usleep(500);
    if (getpid() != command && getppid() != command) return absl::CancelledError("");
    if (!target.IsRunning()) return absl::NotFoundError(target.Name() + " has ended");
    const std::vector<pid_t> threads = target.Threads();
    BorrowedThread thread(target, memory, threads[attempt % threads.size()]);
    const absl::Status stopped = thread.Stop();
    // A thread that is just ending refuses too, and so does one that a native scan has stopped.
    if (absl::IsNotFound(stopped) || (absl::IsPermissionDenied(stopped) && attempt < 100)) continue;
    if (!stopped.ok()) return absl::IsPermissionDenied(stopped) ? target.ExplainRefusal() : stopped;
    absl::StatusOr<std::vector<Mapping>> mappings = target.Mappings();
    if (!mappings.ok()) return mappings.status();
    if (uint64_t word = 0; !memory.Read(platform::PlaceOf(thread.stop().registers).pc, &word, 1))
      return absl::NotFoundError(target.Name() + " has just started another program; try again");
    const Modules modules(memory, *std::move(mappings));
    if (!modules.HasLoader()) {
      return absl::FailedPreconditionError(
          target.Name() +
          " is statically linked, 32-bit or not built on glibc, so it cannot load " +
          "the library");
    }
    if (modules.LibcCode() == nullptr || !IsAtSafePoint(thread.stop(), modules)) continue;
    absl::StatusOr<uint64_t> result = HandOver(target, memory, thread, modules, request, library);
    if (!result.ok() || static_cast<int64_t>(*result) != -EBUSY) return result;
    if (absl::Now() + absl::Seconds(1) >= deadline)
      return absl::UnavailableError(target.Name() + " is still serving an earlier request");
  }
  return absl::UnavailableError(
      "no thread of " + target.Name() +
      " came to a place where it can safely be called: all stay inside libc or an allocator");
}

// Stopping a thread makes calls such as epoll_wait fail, and only its tracer can hide that. So the
// tracer is a process that outlives a SIGKILL of this one, unless only this one may trace.
absl::StatusOr<uint64_t> DeliverByDeputy(const Target& target, const TargetMemory& memory,
                                         const recording::Request& request,
                                         const fs::path& library) {
  const auto deliver = [&, command = getpid()] {
    return Deliver(target, memory, request, library, command);
  };
  const auto result = RunInDeputy(deliver);
  return result && !absl::IsPermissionDenied(result->status()) ? *result : deliver();
}

}  // namespace

absl::StatusOr<int> AskShim(const Target& target, const recording::Request& request,
                            const fs::path& library) {
  if (absl::Status status = CheckCanCall(target); !status.ok()) return status;
  const TargetMemory memory(target);
  if (!memory.is_open())
    return target.IsRunning() ? target.ExplainRefusal()
                              : absl::NotFoundError(target.Name() + " has ended");
  const absl::StatusOr<uint64_t> result = DeliverByDeputy(target, memory, request, library);
  if (!result.ok()) return result.status();
  const auto error = -static_cast<int64_t>(*result);
  if (error == EPROTO) {
    return absl::FailedPreconditionError(target.Name() +
                                         " has another version of libwhoholds.so; " +
                                         "use the command that came with it");
  }
  if (error > 0)
    return SystemError(static_cast<int>(error), "cannot start a thread in " + target.Name());

  constexpr uint32_t kReleased = 1;
  memory.Write(*result + offsetof(Reply, released), &kReleased, sizeof kReleased);
  const absl::Time began = absl::Now();
  bool has_warned = false;
  for (Reply reply; memory.Read(*result, &reply, sizeof reply); usleep(1000)) {
    if (reply.done != 0) return memory.ValueAt<Reply>(*result).error;
    const absl::Duration waited = absl::Now() - began;
    if (waited > absl::Seconds(10) && !std::exchange(has_warned, true))
      LogWarning("waiting for " + target.Name() + ": a long call may be holding the GIL");
    if (waited > kLongestService || (has_warned && IsInterrupted()))
      return absl::AbortedError(target.Name() +
                                " has not answered, but may still do what was asked");
  }
  return absl::NotFoundError(target.Name() + " has ended");
}

}  // namespace whoholds::cli
