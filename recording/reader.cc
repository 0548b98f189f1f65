#include "recording/reader.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace whoholds::recording {
namespace {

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

std::vector<std::string> Texts(std::string_view tail, size_t at_least) {
  std::vector<std::string> texts = absl::StrSplit(std::string(tail), '\0');
  texts.resize(std::max(texts.size(), at_least));
  return texts;
}

std::vector<NamedTensor> TakeTensors(std::string_view tail) {
  std::vector<NamedTensor> tensors;
  while (tail.size() >= sizeof(TensorEntry)) {
    const auto entry = TakeArray<TensorEntry>(tail, 1).front();
    if (entry.label_size > tail.size()) break;
    tensors.push_back({{entry.begin, entry.end}, std::string(tail.substr(0, entry.label_size))});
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
  snapshot.texts = Texts(tail, 1);
  const size_t nodes = snapshot.nodes.size();
  const size_t texts = snapshot.texts.size();
  const bool sound =
      nodes > 0 &&
      std::ranges::all_of(snapshot.blocks,
                          [&](const HeldBlock& b) { return b.node > 0 && b.node < nodes; }) &&
      std::ranges::all_of(snapshot.nodes,
                          [&](const GraphNode& node) { return node.name < texts; }) &&
      std::ranges::all_of(snapshot.edges, [&](const GraphEdge& edge) {
        return edge.from < nodes && edge.to > 0 && edge.to < nodes && edge.label < texts;
      });
  if (sound) {
    out.snapshots.push_back(std::move(snapshot));
  } else {
    out.notes["snapshots"] = {false, "a damaged snapshot was left out"};
  }
}

void AddRecord(RecordType type, std::string_view fixed, std::string_view tail, Recording& out) {
  switch (type) {
    case RecordType::kProcess: {
      const auto texts = Texts(tail, 3);
      out.host = texts[0];
      out.directory = texts[1];
      out.forked_from = texts[2];
      out.command.assign(texts.begin() + 3, texts.end());
      break;
    }
    case RecordType::kNote: {
      const auto texts = Texts(tail, 2);
      out.notes[texts[0]] = {Take<NoteRecord>(fixed).observed != 0, texts[1]};
      break;
    }
    case RecordType::kModule: {
      const auto record = Take<ModuleRecord>(fixed);
      out.modules[record.id] = {std::string(tail), record.file_size, record.file_modified};
      break;
    }
    case RecordType::kCode: {
      const auto texts = Texts(tail, 2);
      out.codes[Take<CodeRecord>(fixed).id] = {texts[0], texts[1]};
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
      const auto texts = Texts(tail, 2);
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
      out.others[type].emplace_back(fixed, tail);
  }
}

// Returns what is wrong, or "".
std::string AddRecords(std::string_view bytes, Recording& out) {
  const uint64_t committed = out.header.committed;
  const auto cut = [&] {
    return absl::StrCat("it is cut at byte ", bytes.size(), " of ", committed);
  };
  for (uint64_t at = out.header.size; at < committed;) {
    if (at + sizeof(RecordHead) > bytes.size()) return cut();
    const auto head = Take<RecordHead>(bytes.substr(at));
    const uint64_t body = at + sizeof head;
    const uint64_t size = uint64_t{head.fixed_size} + head.tail_size;
    if (head.type == RecordType{} || head.check != head.ExpectedCheck() || size > kLargestRecord ||
        body + size > committed) {
      return absl::StrCat("it is damaged at byte ", at, " of ", committed);
    }
    if (body + size > bytes.size()) return cut();
    AddRecord(head.type, bytes.substr(body, head.fixed_size),
              bytes.substr(body + head.fixed_size, head.tail_size), out);
    at = RoundUp(body + size, 8);
  }
  return "";
}

}  // namespace

absl::StatusOr<Recording> ParseRecording(std::string_view bytes) {
  Recording out;
  if (bytes.find_first_not_of('\0') == std::string_view::npos) {
    out.damage =
        "it is empty: the disk was full, a limit on file size or memory forbade it, or the "
        "process was killed as it started";
    return out;
  }
  const std::string_view magic(kMagic.data(), kMagic.size());
  if (!magic.starts_with(bytes.substr(0, magic.size()))) {
    return absl::InvalidArgumentError("it is not a whoholds recording, or its start is damaged");
  }
  if (bytes.size() < sizeof(Header)) {
    out.damage = absl::StrCat("it is cut at byte ", bytes.size(), ", inside its header");
    return out;
  }
  const auto header = Take<Header>(bytes);
  if (header.version > kVersion) {
    return absl::InvalidArgumentError(absl::StrCat("its format is version ", header.version,
                                                   ", and this whoholds reads up to ", kVersion));
  }
  if (header.version == 0 || header.size < sizeof header || header.size > header.committed ||
      header.verify > static_cast<uint32_t>(Verify::kOff)) {
    out.damage = "its header is damaged";
    return out;
  }
  out.header = header;
  out.options.min_size = header.min_size;
  out.options.min_finding = header.min_finding;
  out.options.verify = static_cast<Verify>(header.verify);
  out.damage = AddRecords(bytes, out);
  return out;
}

absl::StatusOr<Recording> ReadRecording(const std::filesystem::path& path) {
  const auto failure = [&](const std::string& why) {
    return absl::InvalidArgumentError(absl::StrCat("cannot read ", path.string(), ": ", why));
  };
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return failure(error.message());
  if (size > 4 * kGiB) return failure("it is larger than any recording");
  std::ifstream file(path, std::ios::binary);
  if (!file) return failure(std::generic_category().message(errno));
  std::string bytes(size, '\0');
  file.read(bytes.data(), static_cast<std::streamsize>(size));
  bytes.resize(file.gcount());
  auto recording = ParseRecording(bytes);
  if (!recording.ok()) return failure(std::string(recording.status().message()));
  recording->path = path;
  return recording;
}

}  // namespace whoholds::recording
