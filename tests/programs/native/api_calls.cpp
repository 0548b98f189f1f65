// Uses the C and C++ APIs, well and badly. The argument names a scenario, which exits 0 if all
// holds.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>
#include <whoholds/memory_resource.hpp>
#include <whoholds/whoholds.hpp>

// Programs that were built against an earlier header rely on these.
static_assert(WHOHOLDS_NOT_WATCHING == 1 && WHOHOLDS_OUTLIVED == 6 && WHOHOLDS_FAILED == 7);
static_assert(WHOHOLDS_SCOPE_BRIEF_COPIES == 4 && WHOHOLDS_MEMORY_DEVICE == 4);
static_assert(sizeof(whoholds_scope) == 256 && offsetof(whoholds_answer, json) == 24);
static_assert(offsetof(whoholds_stats, collected_stacks) == 40);
static_assert(offsetof(whoholds_place, file) == 80 &&
              offsetof(whoholds_place, source_file) == 4176);
static_assert(offsetof(whoholds_heap_stats, peak_bytes) == 24);

#define CHECK(condition)                                             \
  if (!(condition)) {                                                \
    std::fprintf(stderr, "line %d: not %s\n", __LINE__, #condition); \
    _exit(1);                                                        \
  }

std::map<std::string, void (*)()> scenarios;
#define SCENARIO(name)                                           \
  void name();                                                   \
  const bool has_##name = scenarios.emplace(#name, name).second; \
  void name()

constexpr size_t kMiB = 1 << 20;
using Bytes = std::vector<char>;

template <typename Vector>
void Fill(Vector& bytes) {
  static std::atomic<uint64_t> seeds{1};
  uint64_t state = seeds++;
  for (size_t i = 0; i + 8 <= bytes.size(); i += 8) {
    state = (state * 6364136223846793005U) + 1442695040888963407U;
    std::memcpy(&bytes[i], &state, 8);
  }
}

Bytes Noise(size_t size) {
  Bytes bytes(size);
  Fill(bytes);
  return bytes;
}

bool Has(const char* text, const char* part) { return std::strstr(text, part) != nullptr; }
whoholds::Answer Findings(whoholds::Options options = {}) {
  options.emplace_back("findings-only");
  return whoholds::Report(options);
}

bool ChildSucceeds(pid_t child) {
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

void CallEverything() {
  const Bytes bytes = Noise(kMiB);
  const whoholds::Watch watch;
  whoholds::Scope scope("scope");
  whoholds_phase("phase");
  whoholds_label(bytes.data(), "label");
  whoholds_declare_owner(bytes.data(), "owner");
  whoholds_declare_block(bytes.data(), kMiB / 2, "tag");
  whoholds_declare_copy(bytes.data(), bytes.data() + (kMiB / 4), kMiB / 4);
  whoholds_snapshot();
  CHECK(whoholds::Where(bytes.data()));
  whoholds::Who(bytes.data());
  whoholds_declare_free(bytes.data(), kMiB);
  scope.ExpectFreed();
  Findings();
}

SCENARIO(nothing_is_watching) {
  const Bytes bytes = Noise(kMiB);
  whoholds_scope scope;
  whoholds_stats stats{};
  stats.size = sizeof stats;
  CHECK(!whoholds_is_watching());
  for (const whoholds_status status :
       {whoholds_stop(), whoholds_snapshot(), whoholds_report(nullptr, nullptr),
        whoholds_get_stats(&stats), whoholds_scope_begin("a", 0, &scope),
        whoholds_scope_end(&scope), whoholds_expect_freed(&scope, 0, nullptr), whoholds_phase("a"),
        whoholds_label(bytes.data(), "a"), whoholds_declare_owner(bytes.data(), "a"),
        whoholds_declare_block(bytes.data(), kMiB, "a"), whoholds_declare_free(bytes.data(), kMiB),
        whoholds_declare_copy(bytes.data(), bytes.data(), kMiB),
        whoholds_who(bytes.data(), nullptr)}) {
    CHECK(status == WHOHOLDS_NOT_WATCHING);
  }
  CHECK(Has(whoholds::Report().text(), "nothing is watching"));
  CHECK(Has(whoholds_status_text(-1), "unknown") && Has(whoholds_status_text(99), "unknown"));
  CHECK(*whoholds_version() != '\0');
}

SCENARIO(starts_and_stops) {
  whoholds_scope stale;
  for (int round = 0; round < 3; ++round) {
    CHECK(whoholds_start(nullptr, nullptr) == WHOHOLDS_OK && whoholds_is_watching());
    CHECK(whoholds_start(nullptr, nullptr) == WHOHOLDS_ALREADY_WATCHING);
    if (round > 0) CHECK(whoholds_scope_end(&stale) == WHOHOLDS_NOT_WATCHING);
    CHECK(whoholds_scope_begin("left open", 0, &stale) == WHOHOLDS_OK);
    const Bytes original = Noise(16 * kMiB);
    const Bytes copy = round == 1 ? original : Bytes();
    CHECK(whoholds_stop() == WHOHOLDS_OK && !whoholds_is_watching());
    CHECK(whoholds_stop() == WHOHOLDS_NOT_WATCHING);
    CHECK(Findings().bytes() == copy.size());
  }
}

SCENARIO(bad_options) {
  const auto error = [](const char* option) {
    return std::string(whoholds::Watch({option}).error());
  };
  CHECK(Has(error("colour=red").c_str(), "'colour' is not an option"));
  CHECK(Has(error("min-size=lots").c_str(), "min-size: "));
  CHECK(Has(error("min-size").c_str(), "needs a value"));
  CHECK(Has(error("fail-over=1").c_str(), "command only"));
  CHECK(Has(error("suppressions=absent").c_str(), "absent is not a file"));
  CHECK(Has(error("output=/dev/null/x").c_str(), "cannot record in /dev/null/x: Not a directory"));
  CHECK(!whoholds_is_watching());

  const whoholds::Watch watch;
  CHECK(watch.ok());
  for (const char* option : {"colour=red", "min-finding=lots", "scope", "suppressions=absent"})
    CHECK(whoholds::Report({option}).status() == WHOHOLDS_INVALID_ARGUMENT);
  CHECK(whoholds::Report(whoholds::Options(100, "findings-only")).status() ==
        WHOHOLDS_INVALID_ARGUMENT);
  CHECK(Has(whoholds::Report({"output=/dev/null/x"}).text(), "/dev/null"));
  const int file = open("report.json", O_CREAT | O_WRONLY, 0600);
  CHECK(write(file, "mine", 4) == 4);
  CHECK(Has(whoholds::Report({"output=."}).text(), "is not from whoholds"));
}

SCENARIO(bad_arguments) {
  const whoholds::Watch watch;
  const Bytes bytes = Noise(kMiB);
  const char* const nowhere = reinterpret_cast<char*>(0x10000);
  char local = 0;
  for (const char* address :
       {static_cast<const char*>(nullptr), nowhere, static_cast<const char*>(&local)}) {
    CHECK(whoholds_label(address, "a") == WHOHOLDS_UNKNOWN_POINTER);
    CHECK(whoholds_declare_owner(address, "a") == WHOHOLDS_UNKNOWN_POINTER);
    CHECK(whoholds::Who(address).status() == WHOHOLDS_UNKNOWN_POINTER);
  }
  CHECK(!whoholds::Where(nullptr) && !whoholds::Where(nowhere));
  CHECK(whoholds::Where(bytes.data(), SIZE_MAX)->bytes >= kMiB);
  CHECK(whoholds_declare_block(nowhere, kMiB, "a") == WHOHOLDS_UNKNOWN_POINTER);
  CHECK(whoholds_declare_block(bytes.data(), size_t{1} << 50, "a") == WHOHOLDS_UNKNOWN_POINTER);
  CHECK(whoholds_declare_block(bytes.data(), SIZE_MAX, "a") == WHOHOLDS_INVALID_ARGUMENT);
  CHECK(whoholds_declare_block(nullptr, kMiB, "a") == WHOHOLDS_INVALID_ARGUMENT);
  CHECK(whoholds_declare_free(bytes.data(), kMiB) == WHOHOLDS_UNKNOWN_POINTER);
  CHECK(whoholds_declare_free(bytes.data(), 0) == WHOHOLDS_UNKNOWN_POINTER);
  CHECK(whoholds_declare_copy(bytes.data(), nowhere, kMiB) == WHOHOLDS_UNKNOWN_POINTER);
  CHECK(whoholds_declare_copy(bytes.data(), bytes.data(), 2 * kMiB) == WHOHOLDS_UNKNOWN_POINTER);

  whoholds_scope scope;
  whoholds_stats unsized{};
  whoholds_place place{};
  for (const whoholds_status status :
       {whoholds_scope_begin(nullptr, 0, &scope), whoholds_scope_begin("", 0, &scope),
        whoholds_scope_begin("a", 1024, &scope), whoholds_scope_begin("a", 0, nullptr),
        whoholds_scope_end(nullptr), whoholds_expect_freed(nullptr, 0, nullptr),
        whoholds_get_stats(nullptr), whoholds_get_stats(&unsized),
        whoholds_where(&local, 1, nullptr), whoholds_where(&local, 1, &place)}) {
    CHECK(status == WHOHOLDS_INVALID_ARGUMENT);
  }
  CHECK(whoholds_scope_begin(std::string(5000, '\n').c_str(), 0, &scope) == WHOHOLDS_OK);
  CHECK(whoholds_scope_end(&scope) == WHOHOLDS_OK);
  CHECK(whoholds_scope_end(&scope) == WHOHOLDS_INVALID_ARGUMENT);
  std::memset(&scope, 0xff, sizeof scope);
  CHECK(whoholds_scope_end(&scope) != WHOHOLDS_OK);
  CHECK(whoholds_expect_freed(&scope, 0, nullptr) == WHOHOLDS_NOT_WATCHING);
  whoholds_answer_free(nullptr);
  CHECK(Findings().ok() && Findings().count() == 0);
}

SCENARIO(struct_of_a_later_header) {
  struct {
    whoholds_place place;
    uint64_t added = 7;
  } later{};
  later.place.size = sizeof later;
  CHECK(whoholds_where(&later, 1, &later.place) == WHOHOLDS_OK);
  CHECK(later.place.size == sizeof(whoholds_place) && later.added == 7);
}

SCENARIO(after_fork) {
  const whoholds::Watch watch;
  whoholds::Scope scope("parent");
  const Bytes original = Noise(16 * kMiB);
  const Bytes parents_copy = original;
  const pid_t child = fork();
  if (child == 0) {
    CHECK(scope.ExpectFreed().status() == WHOHOLDS_NOT_YOURS);
    CHECK(whoholds_stop() == WHOHOLDS_NOT_YOURS);
    CHECK(whoholds_start(nullptr, nullptr) == WHOHOLDS_ALREADY_WATCHING);
    CallEverything();
    const Bytes own(original.begin(), original.begin() + (12 * kMiB));
    const whoholds::Answer findings = Findings();
    CHECK(findings.bytes() == own.size() && Has(findings.text(), "api_calls.cpp"));
    _exit(0);
  }
  CHECK(ChildSucceeds(child));
  CHECK(whoholds_is_watching() && Findings().bytes() >= original.size());
}

SCENARIO(during_exit) {
  struct Late {
    ~Late() { CallEverything(); }
  };
  static const Late late;
  std::atexit(CallEverything);
  whoholds_start(nullptr, nullptr);
  std::thread([] {
    for (const Bytes bytes = Noise(kMiB);;) {
      const whoholds::Scope scope("racing the exit");
      whoholds_label(bytes.data(), "label");
    }
  }).detach();
}

SCENARIO(many_threads) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([] {
      for (int round = 0; round < 6; ++round) CallEverything();
    });
  }
  for (std::thread& thread : threads) thread.join();
  CHECK(!whoholds_is_watching());
}

SCENARIO(host_ignores_its_children) {
  std::signal(SIGCHLD, SIG_IGN);
  close(STDIN_FILENO);
  close(STDOUT_FILENO);
  const whoholds::Watch watch;
  CHECK(Findings().ok());
  CHECK(dup(STDERR_FILENO) == 0);
}

SCENARIO(intended_and_brief_copies) {
  const whoholds::Watch watch;
  Noise(64 * kMiB);  // A peak that no copy below reaches.
  const Bytes original = Noise(16 * kMiB);
  Bytes backup;
  {
    const whoholds::IntendedCopies intended("backup");
    backup = original;
  }
  CHECK(Findings().count() == 0);
  {
    const whoholds::Scope scope("strict", WHOHOLDS_SCOPE_BRIEF_COPIES);
    CHECK(Bytes(original).size() == original.size());
  }
  CHECK(Findings({"scope=strict"}).bytes() == original.size());
  CHECK(Has(Findings().text(), "in 'strict'") && Has(Findings().json(), "Bytes(original)"));
  CHECK(!Has(Findings({"no-source"}).json(), "Bytes(original)"));
  CHECK(Findings({"scope=backup"}).count() == 0 && Findings({"min-finding=1GiB"}).count() == 0);
}

SCENARIO(what_outlives_a_scope) {
  const whoholds::Watch watch;
  const Bytes before = Noise(kMiB);
  whoholds::Scope all("all", WHOHOLDS_SCOPE_ALL_THREADS);
  whoholds::Scope own("own");
  Bytes kept = Noise(kMiB);
  whoholds_label(kept.data(), "rows");
  whoholds_declare_owner(kept.data(), "Cache");
  Bytes others;
  std::thread([&] { others = Noise(2 * kMiB); }).join();
  all.End();
  own.End();
  const Bytes after = Noise(kMiB);

  CHECK(own.ExpectFreed(kMiB).ok());
  const whoholds::Answer answer = own.ExpectFreed();
  CHECK(answer.status() == WHOHOLDS_OUTLIVED && answer.bytes() == kMiB);
  CHECK(Has(answer.text(), "Cache -> 'rows'") && Has(answer.json(), "outlived 'own'"));
  CHECK(Has(whoholds::Who(kept.data() + 5).text(), "Cache -> 'rows'\n"));
  CHECK(all.ExpectFreed().bytes() == 3 * kMiB);
  CHECK(Findings().bytes() == 3 * kMiB);
  kept = Bytes();
  CHECK(own.ExpectFreed().ok());
}

// With a second thread, what exists is taken in by a task that has an id of its own.
SCENARIO(scope_after_a_mapping_was_taken_in) {
  const int file = open("data.bin", O_CREAT | O_RDWR, 0600);
  CHECK(ftruncate(file, kMiB) == 0 &&
        mmap(nullptr, kMiB, PROT_READ, MAP_SHARED, file, 0) != MAP_FAILED);
  std::thread(pause).detach();
  const whoholds::Watch watch;
  const whoholds::Scope scope("own");
  const Bytes kept = Noise(kMiB);
  CHECK(scope.ExpectFreed().bytes() == kept.size());
}

SCENARIO(where_memory_is) {
  const int file = open("data.bin", O_CREAT | O_RDWR, 0600);
  CHECK(write(file, Noise(8 * kMiB).data(), 8 * kMiB) == 8 * kMiB);
  const auto map = [](int flags, int descriptor, off_t offset) {
    return static_cast<char*>(
        mmap(nullptr, 4 * kMiB, PROT_READ | PROT_WRITE, flags, descriptor, offset));
  };
  char* view = map(MAP_PRIVATE, file, 2 * kMiB);
  for (int asked = 0; asked < 2; ++asked) {
    const auto place = whoholds::Where(view + 100, kMiB);
    CHECK(place->memory == WHOHOLDS_MEMORY_FILE && Has(place->file, "/data.bin"));
    CHECK(place->file_offset == (2 * kMiB) + 100 && place->bytes == kMiB && place->resident == 0);
  }
  char* shared = map(MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  shared[0] = 1;
  CHECK(whoholds::Where(shared, 4 * kMiB)->memory == WHOHOLDS_MEMORY_SHARED);
  CHECK(whoholds::Where(shared, 4 * kMiB)->resident == 4096);

  const whoholds::Watch watch;
  const Bytes copy(view + kMiB, view + (3 * kMiB));
  const auto place = whoholds::Where(copy.data() + 8);
  CHECK(place->memory == WHOHOLDS_MEMORY_PRIVATE && place->file[0] == '\0');
  CHECK(place->block == copy.data() && place->bytes == (2 * kMiB) - 8);
  CHECK(place->resident == place->bytes && place->source == view + kMiB + 8);
  CHECK(Has(place->source_file, "/data.bin") && place->source_offset == (3 * kMiB) + 8);
  view[0] = 1;
  CHECK(whoholds::Where(view)->written == 4096);
  CHECK(whoholds::Where(view, 4096)->memory == WHOHOLDS_MEMORY_PRIVATE);
}

SCENARIO(tagged_resources) {
  whoholds::MemoryResource index("index");
  whoholds::MemoryResource cache("cache");
  CHECK(index == whoholds::MemoryResource("index") && index != cache);
  for (size_t alignment = 1; alignment <= kMiB; alignment *= 2) {
    void* block = index.allocate(3, alignment);
    CHECK(reinterpret_cast<uintptr_t>(block) % alignment == 0 && index.stats().live_bytes == 3);
    index.deallocate(block, 3, alignment);
  }
  whoholds_heap* heap = whoholds_heap_get("index");
  CHECK(whoholds_heap_allocate(heap, SIZE_MAX, 8) == nullptr);
  CHECK(whoholds_heap_allocate(heap, 8, 3) == nullptr);
  CHECK(whoholds_heap_allocate(whoholds_heap_get(nullptr), 8, 8) == nullptr);

  const whoholds::Watch watch;
  const whoholds::Scope scope("query");
  {
    std::pmr::vector<char> rows(16 * kMiB, &index);
    Fill(rows);
    const std::pmr::vector<char> cached(rows, &cache);
    std::thread([small = std::pmr::vector<char>(10, &cache)] {}).join();
    CHECK(cache.stats().live_bytes == rows.size() && cache.stats().live_blocks == 1);
    CHECK(cache.stats().peak_bytes == rows.size() + 10);
    const whoholds::Answer report = whoholds::Report({"output=tagged"});
    CHECK(report.count() == 1 && report.bytes() == rows.size());
    CHECK(Has(report.text(), "cached(rows, &cache)") && Has(report.text(), "index 16.0 MiB"));
  }
  CHECK(index.stats().live_bytes == 0 && scope.ExpectFreed().ok());
}

SCENARIO(print_report) {
  const whoholds::Watch watch;
  std::fputs(whoholds::Report().text(), stdout);
}

SCENARIO(launched) {
  CHECK(whoholds_is_watching() && whoholds::Watch().ok() && whoholds_is_watching());
  CHECK(whoholds_stop() == WHOHOLDS_NOT_YOURS);
  CallEverything();
}

int main(int /*argc*/, char** argv) { scenarios.at(argv[1])(); }
