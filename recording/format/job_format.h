// The records by which analysis joins the processes of a job.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/format.h"
#include "recording/format/rank.h"

namespace whoholds::recording {

// Updated in place, since a program may set its own variables.
struct RankRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 2;
  Rank rank;
};

// In a child that an interpreter forked.
struct ForkRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 3;
  StackId stack{};
  uint32_t reserved = 0;
  uint64_t private_bytes = 0;  // Resident as it began, so all of them are its parent's too.
};

// Where the objects of a group were made, as far as blocks show it.
struct GroupLines {
  struct Share {
    StackId stack{};  // Of the interpreter's arenas.
    uint32_t pages = 0;
  };
  StackId container{};
  uint32_t sampled_pages = 0;
  std::array<Share, 12> arenas{};
};

// The many small objects that one container leads to. Tail: a sample of its pages' addresses, then
// the path to it.
struct ObjectGroup {
  MachineTime time{};
  uint64_t objects = 0;
  uint64_t bytes = 0;
  uint64_t pages = 0;  // Those that hold a reference count.
  GroupLines lines{};
};

inline constexpr size_t kMostGroups = 16;
// For each inherited group, how many of its sampled pages the child no longer shares.
using CopiedSamples = std::array<uint16_t, kMostGroups>;

// One that this process inherited through a fork. `copied` is updated in place.
struct InheritedGroupRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 4;
  ObjectGroup group;
  uint32_t sample_count = 0;
  uint32_t copied = 0;
};

// One of this process's own, while its memory grew. Tail: the path to it, then its main types.
struct CountedGroupRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 5;
  ObjectGroup group;
  uint32_t census = 0;      // The groups of one count have the same, from 1 up.
  uint8_t is_librarys = 0;  // Only a library's global leads to it.
  uint8_t cut_short = 0;
  uint16_t reserved = 0;
  uint64_t small_bytes = 0;  // In the process's arenas and samples then, but for those of imports.
  uint64_t data_bytes = 0;   // The part of the group's that is the data of arrays and tensors.
  std::array<uint64_t, 3> bytes_by_type{};
};

// What a parent saw just before it sent its child a fatal signal. The slots are reused.
struct KilledChildRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 6;
  int64_t pid = 0;
  MachineTime time{};
  CopiedSamples copied{};
};

// A private block that may equal one in another process. The slot is empty while `size` is zero.
struct FingerprintRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 7;
  static constexpr uint64_t kWindowSize = 256;
  static constexpr size_t kMostWindows = 16;

  uint64_t offset = 0;  // In the file.
  uint64_t size = 0;
  MachineTime born{};
  MachineTime died{};
  StackId stack{};
  StackId filled_by{};
  FileId file{};      // Zero if no hook saw where the bytes came from.
  uint8_t exact = 0;  // They lie as they do in the file, so parts of them can be compared.
  uint8_t changed = 0;
  Allocator allocator{};
  uint8_t reserved = 0;
  std::array<uint32_t, kMostWindows> hashes{};  // Zero for a window that was not resident.
  uint64_t whole_hash = 0;                      // Of every byte, or zero if they were not read.

  // Windows start at multiples of a power of two, so that ranges which overlap share some.
  constexpr uint64_t Stride() const {
    uint64_t stride = kWindowSize;
    while (size / stride >= kMostWindows) stride *= 2;
    return stride;
  }
  constexpr uint64_t WindowAt(size_t index) const {
    return (((offset + Stride() - 1) / Stride()) + index) * Stride();
  }
  constexpr bool HasWindow(size_t index) const {
    return index < kMostWindows && WindowAt(index) + kWindowSize <= offset + size;
  }
};

// The shared-memory segments that one stack mapped. Updated in place.
struct SegmentSiteRecord {
  static constexpr RecordType kType = RecordType::kFirstOfJobs + 8;
  struct Segment {
    uint64_t identity = 0;
    MachineTime time{};
  };
  StackId stack{};
  uint32_t reserved = 0;
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t most_at_once = 0;
  std::array<Segment, 16> segments{};  // The first eight, and a ring of the latest.
};

}  // namespace whoholds::recording
