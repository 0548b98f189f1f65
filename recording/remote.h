// What the command asks of a running process, by calling one function of the shim in it.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/format.h"

namespace whoholds::recording {

// int64_t whoholds_remote(const Request*) starts the work on another thread. It returns the address
// of a Reply, or an errno negated: EPROTO for another version, EBUSY while it serves another.
inline constexpr char kRemoteSymbol[] = "whoholds_remote";

enum class Order : uint32_t { kAttach, kDetach, kSnapshot };

struct Request {
  static constexpr uint32_t kVersion = 1;
  uint32_t version = kVersion;
  Order order{};
  std::array<char, 16384> handoff{};  // For kAttach.
};

struct Reply {
  uint32_t released = 0;  // The command sets it once it has let go of the thread that it borrowed.
  uint32_t done = 0;
  int32_t error = 0;
};

// For a command that may not trace the process: it writes a new number here, and the shim clears it
// once it has taken a snapshot.
struct SnapshotWishRecord {
  static constexpr RecordType kType = RecordType::kFirstOfNative + 2;
  uint64_t wanted = 0;
  // The same for the account alone, which reads no objects, and the nanoseconds that it last took.
  uint64_t tally_wanted = 0;
  uint64_t tally_cost = 0;
};

}  // namespace whoholds::recording
