// The C and C++ APIs in a program that is linked with whoholds.dll.

#include <cstring>
#include <whoholds/memory_resource.hpp>
#include <whoholds/whoholds.hpp>

#include "scenarios.h"

namespace {

bool Has(const char* text, const char* part) { return std::strstr(text, part) != nullptr; }

void FindsItsOwnCopy() {
  char* view = View(FILE_MAP_READ, kMiB);
  std::vector<char> copy(view, view + (12 * kMiB));
  whoholds_place place{};
  place.size = sizeof place;
  CHECK(whoholds_where(view + 5, 0, &place) == WHOHOLDS_OK && place.memory == WHOHOLDS_MEMORY_FILE);
  CHECK(Has(place.file, "/d\xc3\xa4ta.bin") && place.file[1] == ':' &&
        place.file_offset == kMiB + 5);
  CHECK(whoholds_where(copy.data(), 0, &place) == WHOHOLDS_OK && place.source == view);
  CHECK(place.memory == WHOHOLDS_MEMORY_PRIVATE && place.resident == 12 * kMiB);

  const char* const options[] = {"findings-only", nullptr};
  whoholds_answer* answer = nullptr;
  SleepHolding(view);
  CHECK(whoholds_report(options, &answer) == WHOHOLDS_OK);
  CHECK(answer->count == 1 && answer->bytes == 12 * kMiB && Has(answer->json, "second_copy"));
  whoholds_answer_free(answer);
}

}  // namespace

SCENARIO(starts_and_stops) {
  CHECK(whoholds_is_watching() == 0 && whoholds_stop() == WHOHOLDS_NOT_WATCHING);
  void* const before =
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleA("msvcrt"), "memcpy"));
  const char* const options[] = {"output=.\\a folder\\..\\watched", nullptr};
  for (int i = 0; i < 2; ++i) {
    CHECK(whoholds_start(options, nullptr) == WHOHOLDS_OK);
    CHECK(whoholds_start(options, nullptr) == WHOHOLDS_ALREADY_WATCHING);
    if (i == 1) FindsItsOwnCopy();
    CHECK(whoholds_stop() == WHOHOLDS_OK);
  }
  CHECK(reinterpret_cast<void*>(GetProcAddress(GetModuleHandleA("msvcrt"), "memcpy")) == before);
  CHECK(GetFileAttributesA("watched") != INVALID_FILE_ATTRIBUTES);
}

SCENARIO(variables_and_bad_options) {
  const char* const nowhere[] = {"output=Q:\\nowhere", nullptr};
  whoholds_answer* answer = nullptr;
  CHECK(whoholds_start(nowhere, &answer) == WHOHOLDS_FAILED && Has(answer->text, "Q:\\nowhere"));
  SetEnvironmentVariableA("WHOHOLDS_MIN_SIZE", "1MiB");
  whoholds_stats stats{};
  stats.size = sizeof stats;
  CHECK(whoholds_start(nullptr, nullptr) == WHOHOLDS_OK &&
        whoholds_get_stats(&stats) == WHOHOLDS_OK);
  CHECK(stats.min_size == kMiB);
}

SCENARIO(view_from_before_the_start) {
  char* view = View();
  const whoholds::Watch watch;
  std::vector<char> copy(view, view + kSize);
  SleepHolding(view, copy.data());
  CHECK(whoholds::Report({"findings-only"}).bytes() == kSize);
}

SCENARIO(what_outlives_a_scope) {
  const whoholds::Watch watch;
  whoholds_scope scope;
  CHECK(whoholds_scope_begin("request", 0, &scope) == WHOHOLDS_OK);
  void* block = Fill(whoholds_heap_allocate(whoholds_heap_get("cache"), kSize, 64));
  whoholds_answer* answer = nullptr;
  CHECK(whoholds_expect_freed(&scope, 0, &answer) == WHOHOLDS_OUTLIVED && answer->bytes == kSize);
  whoholds_heap_free(block);
  CHECK(whoholds_expect_freed(&scope, 0, nullptr) == WHOHOLDS_OK);
}

SCENARIO(launched) {
  CHECK(whoholds_start(nullptr, nullptr) == WHOHOLDS_ALREADY_WATCHING);
  CHECK(whoholds_stop() == WHOHOLDS_NOT_YOURS);
  FindsItsOwnCopy();
}

int main(int argc, char** argv) { return RunScenarios(argc, argv); }
