// The bytes of a recording: a header, then records. docs/recording.md explains them.
//
// Fields are only ever added at the end of a record, and a reader takes missing ones as zero.
#pragma once

#include <array>
#include <cstdint>

#include "recording/format/time.h"

namespace whoholds::recording {

inline constexpr std::array<char, 8> kMagic = {'w', 'h', 'o', 'h', 'o', 'l', 'd', 's'};
inline constexpr uint32_t kVersion = 1;
inline constexpr uint32_t kLargestRecord = uint32_t{64} << 20;
inline constexpr int kMostDimensions = 8;

// Zero is "none". A forked child goes on from its parent's numbers.
enum class StackId : uint32_t {};
enum class FileId : uint32_t {};
enum class CodeId : uint32_t {};
enum class ModuleId : uint32_t {};
enum class BlockId : uint64_t {};

enum class Memory : uint8_t { kPrivate, kFile, kShared, kPinned, kDevice };
inline constexpr int kMemoryKinds = 5;
using BytesByMemory = std::array<uint64_t, kMemoryKinds>;

constexpr uint64_t Sum(const BytesByMemory& bytes) {
  uint64_t sum = 0;
  for (const uint64_t part : bytes) sum += part;
  return sum;
}

enum class Allocator : uint8_t {
  kMalloc,
  kNew,
  kTorch,
  kMmap,
  kTorchMmap,
  kDriver,    // The CUDA driver.
  kDeclared,  // The program told us, through the API.
  kAdopted,   // It was there before watching began.
};
enum class Ending : uint32_t { kUnknown, kExit, kExec, kStopped };
enum class StopCause : uint32_t { kNone, kCannotGrow, kOutOfMemory, kStuck, kFilter };

// clang-format off
enum class DType : uint8_t {
  kUnknown, kBool, kU8, kI8, kI16, kI32, kI64, kU16, kU32, kU64,
  kF16, kBF16, kF32, kF64, kF8E4M3, kF8E5M2, kC64, kC128,
  kF8E4M3Fnuz, kF8E5M2Fnuz, kF8E8M0, kF8E5M3, kF4x2, kC32, kBC32,
  kQI8, kQU8, kQI32, kQU4x2, kQU2x4, kBits8, kBits16,
};
// clang-format on

// The moment at which most was resident, not counting the pages of libraries' files.
struct PeakState {
  uint64_t serial = 0;  // Counts the peaks so far.
  ProgramTime time{};
  BytesByMemory kernel{};
  uint64_t mapped_twice = 0;   // The part of the kernel's figures that counts a page again.
  BytesByMemory attributed{};  // Resident in followed blocks.
  uint64_t attribution_serial = 0;
  uint64_t high_water =
      0;  // The kernel's mark, less later code. Above `kernel` if a peak was missed.
  uint64_t without_passing_copies = 0;  // The peak if no short-lived copy had been made.
};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kVersion;
  uint32_t size = sizeof(Header);
  uint64_t committed = 0;  // Bytes, header included, that hold whole records.
  int64_t pid = 0;
  int64_t parent_pid = 0;
  MachineTime started{};
  ProgramTime last_event{};
  uint64_t min_size = 0;
  uint64_t min_finding = 0;
  uint32_t verify = 0;
  Ending ending = Ending::kUnknown;
  StopCause stop_cause = StopCause::kNone;
  int32_t stop_error = 0;
  uint64_t blocks_seen = 0;
  uint64_t shim_bytes = 0;
  uint64_t unsearched_bytes = 0;  // Only in recordings that have no EffortRecord for the search.
  PeakState peak;
  // For the launcher, which must not take our working memory for the program's: when the last of it
  // was given back, or Max() while it is in use; and the kernel's high-water mark, if it set that.
  MachineTime scratch_until{};
  uint64_t scratch_high_water = 0;
  ProgramTime teardown{};  // The program's own code had run, and the interpreter began to end.
  uint64_t page_size = 0;  // Where it is missing, pages had 4 KiB.
};
static_assert(sizeof(Header) == 272);

enum class RecordType : uint32_t {
  kProcess = 1,
  kNote,
  kModule,
  kCode,
  kStack,
  kFile,
  kTensorNames,
  kFileUse,
  kBlock,
  kAllocationSite,
  kCopySite,
  kTimeline,
  kSnapshot,
  kCollected,
  // Each of these starts a range of types, whose records have a header of their own.
  kFirstOfDevices = 32,
  kFirstOfJobs = 64,
  kFirstOfApi = 96,
  kFirstOfNative = 128,
  kFirstOfHistory = 160,
  kFirstOfCommit = 192,
  kFirstOfEffort = 224,
  kFirstOfPrivacy = 320,
  kFirstOfAccount = 352,
};

constexpr RecordType operator+(RecordType first, uint32_t index) {
  return RecordType{static_cast<uint32_t>(first) + index};
}

// Followed by `fixed_size` bytes of the record's struct, `tail_size` bytes of text or entries, and
// padding to a multiple of 8. Texts in a tail are separated by NUL.
struct RecordHead {
  RecordType type{};
  uint32_t fixed_size = 0;
  uint32_t tail_size = 0;
  uint32_t check = 0;

  static constexpr RecordHead Of(RecordType type, uint64_t fixed_size, uint64_t tail_size) {
    RecordHead head{type, static_cast<uint32_t>(fixed_size), static_cast<uint32_t>(tail_size)};
    head.check = head.ExpectedCheck();
    return head;
  }
  constexpr uint32_t ExpectedCheck() const {
    return (static_cast<uint32_t>(type) * 0x9e3779b1U) ^ (fixed_size * 0x85ebca6bU) ^
           (tail_size * 0xc2b2ae35U);
  }
};
static_assert(sizeof(RecordHead) == 16);

// Tail: host name, working directory, the recording this one forked from, then the arguments.
struct ProcessRecord {
  static constexpr RecordType kType = RecordType::kProcess;
  uint64_t reserved = 0;
};

// A row of the report's coverage. A later one with the same subject replaces it. Tail: what, why.
struct NoteRecord {
  static constexpr RecordType kType = RecordType::kNote;
  uint64_t observed = 0;
};
// The subjects of the notes that say that something is newer than this whoholds knows.
inline constexpr const char* kNewerPython = "python version";
inline constexpr const char* kNewerTorch = "torch version";

// Tail: path.
struct ModuleRecord {
  static constexpr RecordType kType = RecordType::kModule;
  ModuleId id{};
  uint32_t reserved = 0;
  uint64_t file_size = 0;
  uint64_t file_modified = 0;
};

// A Python function. Tail: name, file, and for a method its class if that is known.
struct CodeRecord {
  static constexpr RecordType kType = RecordType::kCode;
  CodeId id{};
  uint32_t reserved = 0;
};

struct NativeFrame {
  ModuleId module{};
  uint32_t address = 0;  // The return address, as the module's file numbers it.
};

struct PythonFrame {
  CodeId code{};
  uint32_t line : 31 = 0;
  uint32_t entry : 1 = 0;  // The outermost frame of one call of the evaluation loop.
};

// Tail: the native frames, then the Python frames, each innermost first.
struct StackRecord {
  static constexpr RecordType kType = RecordType::kStack;
  StackId id{};
  uint16_t native_depth = 0;
  uint16_t python_depth = 0;
};

// Tail: path, format.
struct FileRecord {
  static constexpr RecordType kType = RecordType::kFile;
  FileId id{};
  uint32_t compressed = 0;
  uint64_t size = 0;
};

// Tail: for each tensor, a TensorEntry and its label, padded to a multiple of 8.
struct TensorNamesRecord {
  static constexpr RecordType kType = RecordType::kTensorNames;
  FileId file{};
  uint32_t reserved = 0;
};
struct TensorEntry {
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t label_size = 0;
};

// The records below are updated in place.

struct FileUseRecord {
  static constexpr RecordType kType = RecordType::kFileUse;
  FileId file{};
  uint32_t reserved = 0;
  uint64_t used = 0;
  uint64_t most_mapped = 0;
  uint64_t most_copied = 0;
  uint64_t most_together = 0;
  uint64_t small_reads = 0;  // Bytes read in pieces below the minimum size.
};

// A slot for one live block. It is empty while `size` is zero.
struct BlockRecord {
  static constexpr RecordType kType = RecordType::kBlock;
  BlockId id{};
  uint64_t address = 0;
  uint64_t size = 0;
  ProgramTime born{};
  uint64_t file_offset = 0;
  StackId stack{};
  FileId file{};
  uint32_t thread = 0;
  Memory memory{};
  Allocator allocator{};
  uint16_t reserved = 0;
};
static_assert(sizeof(BlockRecord) == 56);

struct AllocationSiteRecord {
  static constexpr RecordType kType = RecordType::kAllocationSite;
  StackId stack{};
  uint32_t live_blocks = 0;
  uint64_t total_blocks = 0;
  uint64_t total_bytes = 0;
  uint64_t attribution_serial = 0;  // `at_peak` holds only if this is the header's.
  BytesByMemory at_peak{};
  uint64_t most_at_once = 0;  // In blocks that no backward pass read.
  ProgramTime first_born{};
  ProgramTime last_freed{};
  uint64_t fresh_starts = 0;  // Blocks that were born while it had none.
  ProgramTime last_fresh_start{};
};

// How a copy stands to its original.
enum Relation : uint8_t {
  kCast = 1,
  kReordered = 2,
  kGathered = 4,   // Rows of the original, in another order.
  kByContent = 8,  // No hook saw it being made.
  kSameFile = 16,  // Both came from one range of a file.
};

// What the bytes showed.
enum Evidence : uint8_t {
  kSampled = 1,
  kEveryByte = 2,
  kUnchecked = 4,
  kAssumed = 8,  // Some were not compared, since many before them from the same site were equal.
};

// Copies that were all alive from `begin` to `end`.
struct Overlap {
  uint64_t bytes = 0;
  uint64_t count = 0;
  ProgramTime begin{};
  ProgramTime end{};
  uint64_t longest = 0;
};

// All copies with the same three stacks, file and relation.
struct CopySiteRecord {
  static constexpr RecordType kType = RecordType::kCopySite;
  StackId copy_stack{};
  StackId destination_stack{};
  StackId source_stack{};
  FileId file{};
  uint8_t relation = 0;
  uint8_t evidence = 0;
  Memory source_memory{};
  Memory destination_memory{};
  Allocator destination_allocator{};
  DType source_type{};
  DType destination_type{};
  uint8_t dimensions = 0;
  std::array<uint64_t, kMostDimensions> shape{};  // Of one of the copies.
  std::array<uint64_t, 4> file_offsets{};         // Inside a few of them, plus one.
  Overlap lasting;                                // The most at one time, of those that lasted.
  Overlap at_peak;
  uint64_t peak_serial = 0;  // `at_peak` holds only if this is the header's.
  uint64_t open_bytes = 0;   // Both sides are alive, so there is no verdict yet.
  uint64_t open_count = 0;
  ProgramTime open_since{};
  uint64_t open_equal_bytes = 0;  // The part of them that was equal at the last check.
  uint64_t total_bytes = 0;       // Of all the copies that hooks saw being made.

  uint64_t whole_bytes = 0;       // The most, of one time's copies, that was equal in every byte.
  uint64_t open_whole_bytes = 0;  // The part of the open ones that was, at the last such check.
  // From the first copy that was not seen to differ, to the last.
  ProgramTime first_opened{};
  ProgramTime last_closed{};
  // The two sides of one of the largest.
  BlockId source_block{};
  BlockId destination_block{};
  uint64_t was_asked_for =
      0;  // One was in a scope that counts brief copies, or ended with the watch.
  // Where in those two blocks that copy begins. A mapped file has many tensors.
  uint64_t source_address = 0;
  uint64_t destination_address = 0;
};
static_assert(sizeof(CopySiteRecord) == 320);

struct TimelineSample {
  MachineTime time{};
  BytesByMemory kernel{};

  constexpr uint64_t Total() const { return Sum(kernel); }
  constexpr bool Replaces(const TimelineSample& earlier) const {
    return Total() >= earlier.Total();
  }
};

// When it fills, neighbours merge and `interval` doubles.
struct TimelineRecord {
  static constexpr RecordType kType = RecordType::kTimeline;
  uint64_t count = 0;
  uint64_t interval = 0;
  std::array<TimelineSample, 256> samples{};
};

}  // namespace whoholds::recording
