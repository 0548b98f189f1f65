#include "recording/reader.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "recording/format/released_sizes.h"

namespace whoholds::recording {
namespace {

// docs/faults.md states these.
constexpr uint64_t kLargestRecording = 2 * kGiB;
constexpr size_t kLongestText = 16 * kKiB;
constexpr size_t kMostWords = 65'536;
constexpr size_t kMostFrames = 256;

// Gives the next bytes of a recording, or fewer at its end. They last until the next call.
using Source = absl::FunctionRef<std::string_view(size_t size)>;

// Fields that the bytes do not reach stay zero.
template <typename T>
T Take(std::string_view bytes) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

template <typename Entry>
std::vector<Entry> TakeArray(std::string_view& bytes, size_t count) {
  std::vector<Entry> entries(std::min(count, bytes.size() / sizeof(Entry)));
  bytes.remove_prefix(
      bytes.copy(reinterpret_cast<char*>(entries.data()), entries.size() * sizeof(Entry)));
  return entries;
}

std::string Text(std::string_view bytes) { return std::string(bytes.substr(0, kLongestText)); }

std::vector<std::string> Texts(std::string_view tail, size_t least, size_t most) {
  std::vector<std::string> texts;
  for (size_t at = 0; at <= tail.size() && texts.size() < most;) {
    const size_t end = std::min(tail.find('\0', at), tail.size());
    texts.push_back(Text(tail.substr(at, end - at)));
    at = end + 1;
  }
  texts.resize(std::max(texts.size(), least));
  return texts;
}

bool IsKnown(Memory memory) { return static_cast<int>(memory) < kMemoryKinds; }

std::vector<NamedTensor> TakeTensors(std::string_view tail) {
  std::vector<NamedTensor> tensors;
  while (tail.size() >= sizeof(TensorEntry)) {
    const auto entry = TakeArray<TensorEntry>(tail, 1).front();
    if (entry.label_size > tail.size()) break;
    tensors.push_back({{entry.begin, entry.end}, Text(tail.substr(0, entry.label_size))});
    tail.remove_prefix(std::min(tail.size(), RoundUp(entry.label_size, 8)));
  }
  return tensors;
}

void AddSnapshot(const SnapshotRecord& record, std::string_view tail, Recording& out) {
  Snapshot snapshot;
  snapshot.record = record;
  snapshot.blocks = TakeArray<HeldBlock>(tail, record.block_count);
  snapshot.nodes = TakeArray<GraphNode>(tail, record.node_count);
  snapshot.edges = TakeArray<GraphEdge>(tail, record.edge_count);
  const size_t nodes = snapshot.nodes.size();
  snapshot.texts = Texts(tail, 1, (2 * nodes) + snapshot.edges.size() + 1);
  const size_t texts = snapshot.texts.size();
  const bool sound =
      nodes > 0 &&
      std::ranges::all_of(
          snapshot.blocks,
          [&](const HeldBlock& b) { return b.node > 0 && b.node < nodes && IsKnown(b.memory); }) &&
      std::ranges::all_of(
          snapshot.nodes,
          [&](const GraphNode& node) { return node.name < texts && node.package < texts; }) &&
      std::ranges::all_of(snapshot.edges, [&](const GraphEdge& edge) {
        return edge.from < nodes && edge.to > 0 && edge.to < nodes && edge.label < texts;
      });
  if (sound) {
    out.snapshots.push_back(std::move(snapshot));
  } else {
    out.notes["snapshots"] = {false, "a damaged snapshot was left out"};
  }
}

// Says what is wrong with a record, or "". Analysis takes the kinds of memory as indices.
std::string FaultOf(RecordType type, std::string_view fixed) {
  const auto* released = std::ranges::find(kReleasedSizes, type, &ReleasedSize::type);
  if (released != kReleasedSizes.end() && fixed.size() < released->size) return "is too short";
  const auto known = [](auto... kinds) {
    return (IsKnown(kinds) && ...) ? "" : "names no kind of memory";
  };
  if (type == BlockRecord::kType) return known(Take<BlockRecord>(fixed).memory);
  if (type == CollectedRecord::kType) return known(Take<CollectedRecord>(fixed).memory);
  if (type == SurvivorRecord::kType) return known(Take<SurvivorRecord>(fixed).memory);
  if (type == NativeGarbageRecord::kType) return known(Take<NativeGarbageRecord>(fixed).memory);
  if (type == CopySiteRecord::kType) {
    const auto site = Take<CopySiteRecord>(fixed);
    return known(site.source_memory, site.destination_memory);
  }
  if (type == StackRecord::kType) {
    const auto stack = Take<StackRecord>(fixed);
    if (std::max(stack.native_depth, stack.python_depth) > kMostFrames)
      return absl::StrCat("has a stack of more than ", kMostFrames, " frames");
  }
  return "";
}

void SetLag(const LagRecord& record, Recording& out) {
  out.lag.assign(record.steps.begin(),
                 record.steps.begin() + std::min<uint64_t>(record.count, record.steps.size()));
  std::ranges::stable_sort(out.lag, {}, &LagStep::time);
}

void AddRecord(RecordType type, std::string_view fixed, std::string_view tail, Recording& out) {
  switch (type) {
    case RecordType::kProcess: {
      const auto texts = Texts(tail, 3, kMostWords);
      out.host = texts[0];
      out.directory = texts[1];
      out.forked_from = texts[2];
      out.command.assign(texts.begin() + 3, texts.end());
      break;
    }
    case RecordType::kNote: {
      const auto texts = Texts(tail, 2, 2);
      out.notes[texts[0]] = {Take<NoteRecord>(fixed).observed != 0, texts[1]};
      break;
    }
    case RecordType::kModule: {
      const auto record = Take<ModuleRecord>(fixed);
      out.modules[record.id] = {Text(tail), record.file_size, record.file_modified};
      break;
    }
    case RecordType::kCode: {
      const auto texts = Texts(tail, 3, 3);
      out.codes[Take<CodeRecord>(fixed).id] = {texts[0], texts[1], texts[2]};
      break;
    }
    case RecordType::kStack: {
      const auto record = Take<StackRecord>(fixed);
      Stack& stack = out.stacks[record.id];
      stack.native = TakeArray<NativeFrame>(tail, record.native_depth);
      stack.python = TakeArray<PythonFrame>(tail, record.python_depth);
      break;
    }
    case RecordType::kFile: {
      const auto record = Take<FileRecord>(fixed);
      const auto texts = Texts(tail, 2, 2);
      out.files[record.id] = {texts[0], texts[1], record.compressed != 0, record.size, {}};
      break;
    }
    case RecordType::kTensorNames:
      out.files[Take<TensorNamesRecord>(fixed).file].tensors = TakeTensors(tail);
      break;
    case RecordType::kFileUse:
      out.file_uses.push_back(Take<FileUseRecord>(fixed));
      break;
    case RecordType::kBlock:
      if (const auto block = Take<BlockRecord>(fixed); block.size != 0) {
        out.live_blocks.push_back(block);
      }
      break;
    case RecordType::kAllocationSite:
      out.allocation_sites.push_back(Take<AllocationSiteRecord>(fixed));
      break;
    case RecordType::kCopySite:
      out.copy_sites.push_back(Take<CopySiteRecord>(fixed));
      break;
    case RecordType::kSnapshot:
      AddSnapshot(Take<SnapshotRecord>(fixed), tail, out);
      break;
    case RecordType::kCollected:
      out.collected.push_back(Take<CollectedRecord>(fixed));
      break;
    case RecordType::kTimeline: {
      const auto record = Take<TimelineRecord>(fixed);
      out.timeline.assign(record.samples.begin(),
                          record.samples.begin() + std::min(record.count, record.samples.size()));
      break;
    }
    default:
      if (type == LagRecord::kType) return SetLag(Take<LagRecord>(fixed), out);
      out.others[type].emplace_back(fixed, tail);
  }
}

// Returns what is wrong, or "". `at` is how much of the source was read.
std::string AddRecords(Source next, uint64_t at, Recording& out) {
  const uint64_t committed = out.header.committed;
  std::string_view bytes;
  const auto take = [&](uint64_t size) {
    bytes = next(size);
    at += bytes.size();
    return bytes.size() == size;
  };
  const auto cut = [&] { return absl::StrCat("it is cut at byte ", at, " of ", committed); };
  while (at < committed) {
    const uint64_t start = at;
    const auto damaged = [&](const std::string& fault) {
      return absl::StrCat("it is damaged at byte ", start, " of ", committed, ": a record ", fault);
    };
    if (!take(sizeof(RecordHead))) return cut();
    const auto head = Take<RecordHead>(bytes);
    const uint64_t size = uint64_t{head.fixed_size} + head.tail_size;
    if (head.type == RecordType{} || head.check != head.ExpectedCheck())
      return damaged("fails its check");
    if (size > kLargestRecord)
      return damaged(absl::StrCat("is larger than ", kLargestRecord / kMiB, " MiB"));
    if (at + size > committed) return damaged("reaches past the end");
    if (!take(RoundUp(size, 8)) && bytes.size() < size) return cut();
    const std::string_view fixed = bytes.substr(0, head.fixed_size);
    const std::string_view tail = bytes.substr(head.fixed_size, head.tail_size);
    if (const std::string fault = FaultOf(head.type, fixed); !fault.empty()) return damaged(fault);
    AddRecord(head.type, fixed, tail, out);
  }
  return "";
}

// One record at a time, so that a file which is no recording costs nothing, however large.
absl::StatusOr<Recording> Parse(Source next) {
  Recording out;
  std::string bytes(next(kReleasedHeaderSize));
  if (bytes.find_first_not_of('\0') == std::string::npos) {
    out.damage =
        "it is empty: the disk was full, a limit on file size or memory forbade it, or the "
        "process was killed as it started";
    return out;
  }
  const std::string_view magic(kMagic.data(), kMagic.size());
  if (!magic.starts_with(bytes.substr(0, magic.size()))) {
    return absl::InvalidArgumentError("it is not a whoholds recording, or its start is damaged");
  }
  const size_t header_size = Take<Header>(bytes).size;
  if (header_size <= kSmallestPage) bytes += next(SaturatingSub(header_size, kReleasedHeaderSize));
  if (bytes.size() < kReleasedHeaderSize) {
    out.damage = absl::StrCat("it is cut at byte ", bytes.size(), ", inside its header");
    return out;
  }
  const auto header = Take<Header>(bytes);
  if (header.version > kVersion) {
    return absl::InvalidArgumentError(absl::StrCat("its format is version ", header.version,
                                                   ", and this whoholds reads up to ", kVersion));
  }
  if (header.version == 0 || header.size != bytes.size() || header.size > header.committed ||
      header.verify > static_cast<uint32_t>(Verify::kOff)) {
    out.damage = "its header is damaged";
    return out;
  }
  out.header = header;
  out.options.min_size = header.min_size;
  out.options.min_finding = header.min_finding;
  out.options.verify = static_cast<Verify>(header.verify);
  out.damage = AddRecords(next, header.size, out);
  return out;
}

}  // namespace

MachineTime Recording::OnMachineClock(ProgramTime time) const {
  const auto next = std::ranges::upper_bound(lag, time, {}, &LagStep::time);
  return MachineTime(time.count() + (next == lag.begin() ? 0 : std::prev(next)->lag));
}

absl::StatusOr<Recording> ParseRecording(std::string_view bytes) {
  return Parse([&](size_t size) {
    const std::string_view part = bytes.substr(0, size);
    bytes.remove_prefix(part.size());
    return part;
  });
}

absl::StatusOr<Recording> ReadRecording(const std::filesystem::path& path) {
  const auto failure = [&](const std::string& why) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read ", path.string(), ": ", why));
  };
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return failure(error.message());
  if (size > kLargestRecording) {
    return failure(absl::StrCat("it is larger than ", kLargestRecording / kGiB,
                                " GiB, the most for a recording"));
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) return failure(std::generic_category().message(errno));
  std::string buffer;
  auto recording = Parse([&](size_t wanted) {
    if (buffer.size() < wanted) buffer.resize(wanted);
    file.read(buffer.data(), static_cast<std::streamsize>(wanted));
    return std::string_view(buffer).substr(0, file.gcount());
  });
  if (!recording.ok()) return failure(std::string(recording.status().message()));
  recording->path = path;
  return recording;
}

}  // namespace whoholds::recording
