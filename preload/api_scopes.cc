// The C API: scopes, phases, and what a scope leaves behind.

#include <bit>

#include "preload/api.h"
#include "recording/question.h"

namespace whoholds::preload {
namespace {

using tracker::Tracker;

// What a whoholds_scope holds. `watch` is zero if it began while nothing was watching.
struct Handle {
  uint64_t watch;
  int64_t process;
  uint64_t serial;
  tracker::Extent extent;
  std::array<char, 208> name;
};
static_assert(sizeof(Handle) == sizeof(whoholds_scope) && sizeof(Handle::name) > kLongestName);

constexpr uint32_t kKnownFlags =
    WHOHOLDS_SCOPE_ALL_THREADS | WHOHOLDS_SCOPE_INTENDED_COPIES | WHOHOLDS_SCOPE_BRIEF_COPIES;

uint64_t BytesIn(Tracker& tracker, const tracker::Extent& extent) {
  uint64_t bytes = 0;
  for (const tracker::Block* block : tracker.annotations().BlocksIn(extent)) bytes += block->size;
  return bytes;
}

}  // namespace

extern "C" {

WHOHOLDS_API whoholds_status whoholds_scope_begin(const char* name, uint32_t flags,
                                                  whoholds_scope* scope) {
  if (scope == nullptr) return WHOHOLDS_INVALID_ARGUMENT;
  scope->opaque[0] = 0;
  if (name == nullptr || *name == '\0' || (flags & ~kKnownFlags) != 0)
    return WHOHOLDS_INVALID_ARGUMENT;
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  return WithTracker([&](Tracker& t) {
    tracker::Annotations& annotations = t.annotations();
    const tracker::Annotations::Scope opened{
        .name = CleanName(name),
        .thread = (flags & WHOHOLDS_SCOPE_ALL_THREADS) != 0 ? 0 : platform::ThreadId(),
        .copies_are_intended = (flags & WHOHOLDS_SCOPE_INTENDED_COPIES) != 0,
        .brief_copies_count = (flags & WHOHOLDS_SCOPE_BRIEF_COPIES) != 0};
    Handle handle{.watch = annotations.id(),
                  .process = platform::ProcessId(),
                  .serial = annotations.Begin(opened),
                  .extent = {.after = annotations.NewestBlock(), .thread = opened.thread}};
    opened.name.copy(handle.name.data(), kLongestName);
    *scope = std::bit_cast<whoholds_scope>(handle);
    return WHOHOLDS_OK;
  });
}

WHOHOLDS_API whoholds_status whoholds_scope_end(whoholds_scope* scope) {
  if (scope == nullptr) return WHOHOLDS_INVALID_ARGUMENT;
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  return WithTracker([&](Tracker& t) {
    if (scope->opaque[0] != t.annotations().id()) return WHOHOLDS_NOT_WATCHING;
    auto handle = std::bit_cast<Handle>(*scope);
    if (!t.annotations().End(handle.serial)) return WHOHOLDS_INVALID_ARGUMENT;
    handle.extent.until = t.annotations().NewestBlock();
    *scope = std::bit_cast<whoholds_scope>(handle);
    return WHOHOLDS_OK;
  });
}

WHOHOLDS_API whoholds_status whoholds_phase(const char* name) {
  if (!tracker::IsWatching()) return WHOHOLDS_NOT_WATCHING;
  return WithTracker([&](Tracker& t) {
    t.annotations().SetPhase(CleanName(name));
    return WHOHOLDS_OK;
  });
}

WHOHOLDS_API whoholds_status whoholds_expect_freed(const whoholds_scope* scope, uint64_t allowed,
                                                   whoholds_answer** answer) {
  if (scope == nullptr) return Reply(WHOHOLDS_INVALID_ARGUMENT, answer);
  if (!tracker::IsWatching() || scope->opaque[0] == 0) return Reply(WHOHOLDS_NOT_WATCHING, answer);
  const auto handle = std::bit_cast<Handle>(*scope);
  tracker::ProgramTime began;
  whoholds_status status = WithTracker([&](Tracker& t) {
    if (handle.watch != t.annotations().id()) return WHOHOLDS_NOT_WATCHING;
    if (handle.process != platform::ProcessId()) return WHOHOLDS_NOT_YOURS;
    began = t.Now();
    return BytesIn(t, handle.extent) > allowed ? WHOHOLDS_OUTLIVED : WHOHOLDS_OK;
  });
  if (status != WHOHOLDS_OUTLIVED) return Reply(status, answer);

  // Those may be a library's workspaces. It takes their stacks and holders to tell.
  if (TakeWholeSnapshot() == WHOHOLDS_FAILED)
    return Reply(WHOHOLDS_FAILED, answer, {"holders cannot be read during a garbage collection"});
  Subject subject;
  FixedText<32> time;
  status = WithTracker([&](Tracker& t) {
    if (handle.watch != t.annotations().id()) return WHOHOLDS_NOT_WATCHING;
    t.annotations().RecordSurvivors(handle.extent, CleanName(handle.name.data()), began, allowed);
    DescribeSubject(t, subject);
    time.Set({"time=", std::to_string(began.count())});
    return t.writer().stopped() ? WHOHOLDS_NOT_WATCHING : WHOHOLDS_OK;
  });
  if (status != WHOHOLDS_OK) return Reply(status, answer);
  const std::array<const char*, 2> words = {time.c_str()};
  whoholds_answer* made = nullptr;
  status = Ask(subject, recording::kAskCheck, words.data(), &made);
  if (status == WHOHOLDS_OK && made->count > 0) status = WHOHOLDS_OUTLIVED;
  Deliver(made, answer);
  return status;
}

}  // extern "C"
}  // namespace whoholds::preload
