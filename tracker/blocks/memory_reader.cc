#include "tracker/blocks/memory_reader.h"

#include <algorithm>
#include <string>

namespace whoholds::tracker {
namespace {

using Probe = platform::Residency::Probe;

// What these take, in plain calls. Where there are other threads, reading the status also takes a
// short-lived task.
constexpr uint64_t kCallsToOpen = 6;
constexpr uint64_t kCallsForStatus = 80;
// Asking about the pages of so many more bytes costs less than asking again.
constexpr uint64_t kWidestGap = kMiB;

Probe ProbeFor(const Block& block) {
  return block.memory == Memory::kPrivate ? Probe::kAnonymous : Probe::kMapped;
}

bool IsInHostBlock(const Block& block, Range offsets) {
  const auto holds = [&](Range piece) { return !offsets.empty() && piece.Contains(offsets); };
  return !block.moving && !block.IsOnDevice() &&
         (block.IsMapping() ? std::ranges::any_of(block.links().pieces, holds)
                            : holds(block.Whole()));
}

}  // namespace

std::optional<platform::ProcessMemory> MemoryReader::ReadProcessMemory() {
  const std::optional<platform::ProcessMemory> memory = machine_.ReadProcessMemory();
  work_.calls += kCallsForStatus + platform::TakeExtraCalls();
  return memory;
}

platform::Residency MemoryReader::ResidencyOf(Range addresses, Probe probe) {
  work_.calls += probe == Probe::kAnonymous ? 1 : kCallsToOpen;
  // mincore is much quicker than the page map.
  work_.pages += addresses.size() / PageSize() / (probe == Probe::kAnonymous ? 3 : 1);
  if (probe == Probe::kNotParents)
    work_ += {.calls = kCallsToOpen, .pages = addresses.size() / PageSize()};
  platform::Residency pages = machine_.ResidencyOf(addresses, probe);
  work_.calls += platform::TakeExtraCalls();
  return pages;
}

platform::Residency MemoryReader::ResidencyOf(const Block& block, Range offsets) {
  return ResidencyOf(block.AddressesOf(offsets), ProbeFor(block));
}

bool MemoryReader::IsResident(const Block& block, Range offsets) {
  return IsInHostBlock(block, offsets) && ResidencyOf(block, offsets).Share() == 1;
}

std::vector<bool> MemoryReader::AreResident(std::span<const Place> places, uint64_t size) {
  struct Question {
    Range addresses;
    Probe probe;
    size_t index;
  };
  std::vector<Question> questions;
  for (size_t i = 0; i < places.size(); ++i) {
    const Block& block = *places[i].block;
    const Range offsets = Range::Of(places[i].offset, size);
    if (IsInHostBlock(block, offsets))
      questions.push_back({block.AddressesOf(offsets), ProbeFor(block), i});
  }
  std::ranges::sort(questions, {}, [](const Question& each) { return each.addresses.begin; });
  std::vector<bool> answers(places.size());
  for (std::span rest = questions; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && rest[count].probe == rest[0].probe &&
           rest[count].addresses.begin <= rest[count - 1].addresses.end + kWidestGap)
      ++count;
    const platform::Residency pages =
        ResidencyOf({rest[0].addresses.begin, rest[count - 1].addresses.end}, rest[0].probe);
    // Something unmapped between two blocks fails the question for all.
    const bool asks_each = !pages.known() && count > 1;
    for (const auto& [addresses, probe, index] : rest.first(count))
      answers[index] =
          asks_each ? ResidencyOf(addresses, probe).Covers(addresses) : pages.Covers(addresses);
    rest = rest.subspan(count);
  }
  return answers;
}

void MemoryReader::CountRead(std::span<const Range> pieces) {
  ++work_.calls;
  work_.items += pieces.size();
  for (const Range piece : pieces) work_.bytes += piece.size();
}

bool MemoryReader::Read(std::span<const Range> pieces, void* out) {
  CountRead(pieces);
  const bool is_read = machine_.Read(pieces, out);
  work_.calls += platform::TakeExtraCalls();
  return is_read;
}

bool MemoryReader::Read(const Block& block, std::span<const Range> pieces, char* out) {
  if (!block.IsOnDevice()) return Read(pieces, out);
  CountRead(pieces);
  return device_ != nullptr && device_->ReadDevice(block, pieces, out);
}

bool MemoryReader::ReadResident(Place place, std::span<char> out) {
  const Range offsets = Range::Of(place.offset, out.size());
  const Range addresses = place.block->AddressesOf(offsets);
  return IsResident(*place.block, offsets) && Read(*place.block, {&addresses, 1}, out.data());
}

std::vector<bool> MemoryReader::ReadResident(std::span<const Place> places, std::span<char> out) {
  const uint64_t size = out.size() / std::max<size_t>(places.size(), 1);
  std::vector<bool> is_read = AreResident(places, size);
  std::vector<Range> pieces;
  for (size_t i = 0; i < places.size(); ++i) {
    if (is_read[i])
      pieces.push_back(places[i].block->AddressesOf(Range::Of(places[i].offset, size)));
  }
  std::string bytes(pieces.size() * size, '\0');
  const bool is_all_read = Read(pieces, bytes.data());
  for (size_t i = 0, piece = 0; i < places.size(); ++i) {
    if (!is_read[i]) continue;
    bytes.copy(&out[i * size], size, piece * size);
    // One page that may not be read fails them all.
    is_read[i] = is_all_read || Read({&pieces[piece], 1}, &out[i * size]);
    ++piece;
  }
  return is_read;
}

}  // namespace whoholds::tracker
