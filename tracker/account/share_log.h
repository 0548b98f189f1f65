// Writes tallies and their shares into the recording.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "recording/format/account_format.h"
#include "tracker/context.h"

namespace whoholds::tracker {

using recording::Detail;
using recording::Sort;

struct ShareKey {
  enum class Name : uint32_t {};

  Sort sort{};
  recording::Memory memory = recording::Memory::kPrivate;
  Detail detail{};
  bool is_estimate = false;
  recording::StackId stack{};
  Name name{};

  friend bool operator==(const ShareKey&, const ShareKey&) = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const ShareKey& key) {
    return Hash::combine(std::move(hash), key.sort, key.memory, key.detail, key.stack, key.name);
  }
};

using Shares = absl::flat_hash_map<ShareKey, uint64_t>;

inline void AddShare(Shares& shares, const ShareKey& key, uint64_t bytes) {
  if (bytes > 0) shares[key] += bytes;
}

uint64_t BytesIn(const Shares& shares, recording::Memory memory);

class ShareLog {
 public:
  explicit ShareLog(Context& context) : context_(context) {}

  ShareKey::Name NameOf(std::string_view path);
  const std::string& PathOf(ShareKey::Name name) const { return paths_[static_cast<size_t>(name)]; }

  // Both give the tally its serial. The first also adds its sums to those over time, with what
  // they lack of the kernel's figures if they are meant to cover those.
  void WriteLatest(recording::TallyState tally, const Shares& shares, bool covers_all);
  void WritePeak(recording::TallyState tally, const Shares& shares, const Shares& read_by_backward);
  // More of a share at the peak has turned out to be saved for a backward pass.
  void AddReadByBackward(const ShareKey& key, uint64_t bytes);

 private:
  recording::TalliesRecord& Tallies();
  recording::ShareRecord& RecordOf(const ShareKey& key);

  Context& context_;
  recording::TalliesRecord* tallies_ = nullptr;
  absl::flat_hash_map<ShareKey, recording::ShareRecord*> records_;
  std::vector<std::string> paths_ = {""};
  absl::flat_hash_map<std::string, ShareKey::Name> names_ = {{"", {}}};
};

}  // namespace whoholds::tracker
