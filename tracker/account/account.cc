#include "tracker/account/account.h"

#include <algorithm>
#include <cstdlib>

#include "platform/exclusive.h"
#include "tracker/core.h"

namespace whoholds::tracker {
namespace {

// The account is meant to be right to one part in this many of the process, or to the least.
constexpr uint64_t kPartsOfProcess = 32;
constexpr uint64_t kLeastTolerance = 2 * kMiB;
// While memory rises, this many times as much may be unexplained. A kill leaves no more.
constexpr uint64_t kSlackWhileRising = 2;
// Below the peak, this many tallies for each doubling of the run, or so.
constexpr uint64_t kPartsOfRun = 12;

// Telling which pages a child shares costs several times as much as a plain tally.
constexpr uint64_t kSlowerInChild = 4;

constexpr size_t kPrivateKind = 0;

uint64_t Difference(uint64_t a, uint64_t b) { return std::max(a, b) - std::min(a, b); }

}  // namespace

Account::Account(Core& core)
    : core_(core),
      context_(core.context),
      log_(core.context),
      course_(core.context, core.stacks, log_),
      arenas_(core.context),
      pages_(core.is_fork ? Pages::kUnshared : Pages::kAll),
      freed_{.sort = Sort::kFreed,
             .detail = core.stacks.malloc_path().empty() ? Detail::kGlibc : Detail::kNone,
             .is_estimate = true,
             .name = log_.NameOf(core.stacks.malloc_path())},
      tallied_at_(core.context.opened) {}

uint64_t Account::Tolerance(const State& state) const {
  const uint64_t size =
      pages_ == Pages::kAll ? recording::Sum(state.tally.kernel) : state.tally.kernel[kPrivateKind];
  return std::max(size / kPartsOfProcess, kLeastTolerance);
}

void Account::AfterReading(const PeakMeter::Reading& reading) {
  const ProgramTime now = context_.clock.Recent();
  const Nanoseconds pause = std::max(kLasting, context_.AgeAt(now) / kPartsOfRun);
  const bool is_time =
      now >= tallied_at_ + (pages_ == Pages::kAll ? pause : kSlowerInChild * pause);
  const uint64_t private_bytes = reading.memory.private_bytes;
  if (private_at_fork_ == 0) private_at_tally_ = private_at_fork_ = private_bytes;
  // An import makes many new highs, and hardly ever the last one.
  const bool is_coarse = pages_ == Pages::kUnshared || core_.stacks.IsImporting();
  const bool is_high =
      reading.is_attributed &&
      (!is_coarse ||
       private_bytes >=
           private_at_tally_ + std::max(private_bytes / (kPartsOfProcess / 2), kLeastTolerance));
  if (!is_high && !is_time) return;
  const bool is_required = is_high && pages_ == Pages::kAll;
  tallied_at_ = now;
  if (!is_required && !context_.governor.Allows(Job::kTally)) return;
  const Task task(context_, is_required ? Job::kAttribution : Job::kTally);
  if (!reading.is_attributed) core_.logs->meter.UpdateResidency(reading.memory.Total());
  Tally(reading.memory, reading.is_attributed, Care::kQuick);
}

void Account::OnAdded(uint64_t bytes) {
  course_.OnAllocated(bytes);
  fallen_ = SaturatingSub(fallen_, bytes);
  fallen_since_latest_ = SaturatingSub(fallen_since_latest_, bytes);
}

void Account::BeforeFall(uint64_t bytes) {
  fallen_since_latest_ += bytes;
  fallen_ += bytes;
  if (peak_ && !is_settled_ && fallen_ >= Tolerance(*peak_) && !core_.stacks.IsImporting())
    Settle();
}

void Account::Settle() {
  if (!peak_ || std::exchange(is_settled_, true)) return;
  core_.routine.EnterAll();
  const Task task(context_);
  Correct(*peak_, Care::kThorough);
  WritePeak(*peak_);
}

void Account::BeforeWaiting() {
  Settle();
  if (peak_ && fallen_since_latest_ >= Tolerance(*peak_)) TallyIfAllowed();
}

void Account::OnEnd() {
  // Copying a page does not change a child's resident size, so no new high would tell of it.
  if (pages_ == Pages::kUnshared && context_.clock.Recent() >= context_.opened + kLasting)
    TallyIfAllowed();
  OnStack(core_.stacks.Last());
  Settle();
  // What is still there after an interpreter's teardown was most likely lost.
  if (pages_ == Pages::kAll && context_.writer.header().teardown.IsSet())
    TallyIfAllowed(Job::kSurvey);
}

void Account::TallyIfAllowed(Job job) {
  if (!context_.governor.Allows(job)) return;
  const Task task(context_, job);
  const auto memory = context_.reader.ReadProcessMemory();
  if (!memory) return;
  core_.logs->meter.UpdateResidency(memory->Total());
  Tally(*memory, false, Care::kQuick);
}

void Account::TallyAtAnyCost() {
  const Task task(context_);
  Settle();
  const auto memory = context_.reader.ReadProcessMemory();
  if (!memory) return;
  core_.files.ScanAll();
  core_.logs->meter.UpdateResidency(memory->Total());
  // The first highs of a late start came while its blocks were still being taken in.
  const bool is_first = context_.started_late && !std::exchange(was_asked_, true);
  Tally(*memory,
        is_first && peak_ &&
            memory->Total() + Tolerance(*peak_) >= recording::Sum(peak_->tally.kernel),
        Care::kAtAnyCost);
}

void Account::Tally(const platform::ProcessMemory& memory, bool is_high, Care care) {
  State state{.tally = {.time = context_.clock.Recent(),
                        .kernel = {memory.private_bytes, memory.file, memory.shared},
                        .last_block = core_.blocks.last_id(),
                        .small_bytes = core_.logs->job.groups().small_bytes()}};
  platform::ShareOwnDescriptors([&] {
    state.measured = Measure(core_, log_, survey_, pages_, memory.Total());
    if (pages_ == Pages::kAll) arenas_.Check(std::move(state.measured.library_arenas));
    state.tally.thread_arenas = state.measured.thread_arenas;
    pools_.Update(state.measured.pools);
    state.pools = pools_;
    Correct(state, care);
  });
  const uint64_t unshared =
      pages_ == Pages::kUnshared ? BytesIn(SharesOf(state), Memory::kPrivate) : 0;
  if (pages_ == Pages::kUnshared) is_high = unshared > most_unshared_;
  most_unshared_ = std::max(most_unshared_, unshared);
  // A tally may come in any `free`, where a thread's frames cannot be trusted: greenlet frees
  // memory in the middle of a switch. So it takes no stack.
  state.tally.stack = core_.stacks.Last();
  if (!core_.stacks.HasScripts()) pools_.SetLine(state.tally.stack);
  wants_line_ = pools_.LacksLine() && core_.stacks.HasScripts();
  state.pools = pools_;
  const Shares shares = SharesOf(state);
  log_.WriteLatest(state.tally, shares, pages_ == Pages::kAll);
  course_.Add(shares);
  tallied_at_ = context_.clock.Recent();
  fallen_since_latest_ = 0;
  // A timed tally does not replace the one at the peak, so it must not put the next of those off.
  if (is_high || pages_ == Pages::kUnshared) private_at_tally_ = memory.private_bytes;
  if (is_high) KeepAsPeak(std::move(state));
}

void Account::KeepAsPeak(State state) {
  // An arena goes back only once all its objects are freed. So the reading that ends a peak may
  // come after most of them were, and the earlier figure is the one that explains it.
  if (peak_ && recording::Sum(state.tally.kernel) <
                   recording::Sum(peak_->tally.kernel) + (2 * Tolerance(state))) {
    uint64_t& freed = state.measured.freed_in_arenas;
    freed = std::min(freed, peak_->measured.freed_in_arenas);
  }
  if (state.measured.heap.Spare(walk_) >= Tolerance(state))
    AddFormerBlocks(core_, survey_, former_, freed_, state.measured);
  is_settled_ = false;
  fallen_ = 0;
  WritePeak(peak_.emplace(std::move(state)));
}

void Account::WritePeak(const State& state) {
  log_.WritePeak(state.tally, SharesOf(state), state.measured.read_by_backward);
}

Account::Unexplained Account::UnexplainedIn(const State& state) const {
  const Shares shares = SharesOf(state);
  context_.work.items += shares.size();
  const auto of = [&](Memory kind) {
    return static_cast<int64_t>(state.tally.kernel[static_cast<size_t>(kind)] -
                                BytesIn(shares, kind));
  };
  return {of(Memory::kPrivate), of(Memory::kFile)};
}

bool Account::IsSurveyStale(const State& state, Care care) const {
  if (!has_survey_ || care == Care::kAtAnyCost) return true;
  const Unexplained now = UnexplainedIn(state);
  const uint64_t private_change = std::abs(now.private_bytes - at_survey_.private_bytes);
  const uint64_t file_change = pages_ == Pages::kAll ? std::abs(now.file - at_survey_.file) : 0;
  if (care != Care::kQuick) return private_change + file_change >= Tolerance(state) / 2;
  // New pages of files are known to be libraries' anyway. Only their names have to wait.
  return private_change >= kSlackWhileRising * Tolerance(state) ||
         file_change >= std::max(Tolerance(state), recording::Sum(state.tally.kernel) / 3);
}

bool Account::IsWalkStale(const State& state, Care care) const {
  const MallocHeap& heap = state.measured.heap;
  if (freed_.detail != Detail::kGlibc || pages_ == Pages::kUnshared ||
      heap.Spare(walk_) < Tolerance(state))
    return false;
  // After a late start, samples miss all that came before.
  if (!sampled_at_walk_) return care != Care::kQuick || context_.started_late;
  return care != Care::kQuick && Difference(heap.sampled, *sampled_at_walk_) >=
                                     std::max(Tolerance(state), heap.sampled / 2);
}

void Account::Correct(State& state, Care care) {
  const auto job = care == Care::kAtAnyCost ? std::nullopt : std::optional(Job::kSurvey);
  const auto run_if_allowed = [&](const Work& expected, absl::FunctionRef<void()> work) {
    if (job && !context_.governor.Allows(*job, expected)) return;
    const Task task(context_, job);
    platform::ShareOwnDescriptors(work);
  };
  const uint64_t resident = recording::Sum(state.tally.kernel);
  MallocHeap& heap = state.measured.heap;
  if (IsSurveyStale(state, care)) {
    run_if_allowed({}, [&] {
      const Survey before = std::exchange(survey_, TakeSurvey(core_, log_, pages_, resident));
      has_survey_ = true;
      if (survey_.heaps != before.heaps || survey_.main_heap != before.main_heap) {
        Measured again = Measure(core_, log_, survey_, pages_, resident);
        heap = std::move(again.heap);
        state.tally.thread_arenas = again.thread_arenas;
        state.measured.mapped_samples = std::move(again.mapped_samples);
      }
      at_survey_ = UnexplainedIn(state);
    });
  }
  if (!has_survey_ || !IsWalkStale(state, care)) return;
  run_if_allowed({.bytes = heap.resident - heap.Spare(walk_)}, [&] {
    if (const auto walk = WalkGlibcHeaps(core_, survey_)) walk_ = walk;
    sampled_at_walk_ = heap.sampled;
  });
}

Shares Account::SharesOf(const State& state) const {
  const Measured& measured = state.measured;
  Shares shares = measured.shares;
  for (const Shares* more : {&survey_.shares, &measured.mapped_samples}) {
    for (const auto& [key, bytes] : *more) AddShare(shares, key, bytes);
  }
  state.pools.AddTo(shares);

  const auto arenas = static_cast<double>(BytesIn(measured.arenas, Memory::kPrivate));
  for (const auto& [key, bytes] : measured.arenas) {
    const double in_use = 1 - (static_cast<double>(measured.freed_in_arenas) / arenas);
    AddShare(shares, key,
             static_cast<uint64_t>(std::max(in_use, 0.0) * static_cast<double>(bytes)));
  }
  AddShare(shares, {.sort = Sort::kFreed, .detail = Detail::kPymalloc, .is_estimate = true},
           measured.freed_in_arenas);

  // If the samples have seen every block come and go, what they lack waits in malloc's caches.
  ShareKey unsampled = freed_;
  std::optional<MallocHeap::Walk> walk = walk_;
  if (pages_ == Pages::kUnshared) {
    // A walk would read all that the child inherited. But copying a page does not make a process
    // grow, so what it has grown by beyond its own blocks is freed memory.
    uint64_t own = private_at_fork_ + measured.heap.sampled;
    for (const auto& [key, bytes] : shares) {
      const bool is_own = key.stack != StackId{} && key.detail != Detail::kInherited;
      own += is_own && key.memory == Memory::kPrivate ? bytes : 0;
    }
    const uint64_t freed = std::min(measured.heap.Spare(std::nullopt),
                                    SaturatingSub(state.tally.kernel[kPrivateKind], own));
    walk = {measured.heap.resident - freed, measured.heap.sampled};
    unsampled = {.sort = Sort::kSmallBlocks, .detail = Detail::kInherited};
  } else if (context_.started_late) {
    unsampled = {.sort = Sort::kSmallBlocks, .detail = Detail::kEarlier};
  } else if (!core_.samples.HasTakenAny()) {
    unsampled = {.sort = Sort::kPool, .name = freed_.name};  // The program has a malloc of its own.
  }
  measured.heap.Divide(walk, Tolerance(state) / 2, walk ? freed_ : unsampled, unsampled, shares);
  if (const auto freed = shares.find(freed_); freed != shares.end()) {
    const uint64_t former = BytesIn(measured.former_blocks, Memory::kPrivate);
    const uint64_t named = std::min(former, freed->second);
    freed->second -= named;
    for (const auto& [key, bytes] : measured.former_blocks)
      AddShare(shares, key,
               static_cast<uint64_t>(static_cast<double>(bytes) * static_cast<double>(named) /
                                     static_cast<double>(former)));
  }
  return shares;
}

void Account::OnUsedByBackward(const Block& block) {
  if (!peak_ || block.id > peak_->tally.last_block || block.memory >= Memory::kPinned) return;
  const ShareKey key{.sort = Sort::kBlocks, .memory = block.memory, .stack = block.stack};
  if (!peak_->measured.shares.contains(key)) return;
  AddShare(peak_->measured.read_by_backward, key, block.size);
  log_.AddReadByBackward(key, block.size);
}

void Account::OnStack(StackId line) {
  course_.OnStack(line);
  if (!wants_line_ || core_.stacks.LacksScript(line)) return;
  wants_line_ = false;
  pools_.SetLine(line);
  if (!peak_ || !peak_->pools.LacksLine()) return;
  peak_->tally.stack = line;
  peak_->pools.SetLine(line);
  WritePeak(*peak_);
}

}  // namespace whoholds::tracker
