// Reads a recording into plain tables. A cut or damaged one yields what is readable.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "platform/range.h"
#include "recording/format/format.h"
#include "recording/format/history_format.h"
#include "recording/format/holder_format.h"
#include "recording/options/options.h"

namespace whoholds::recording {

struct Note {
  bool observed = false;
  std::string why;
};

struct Module {
  std::string path;
  uint64_t file_size = 0;
  uint64_t file_modified = 0;
};

struct Code {
  std::string name;
  std::string file;
  std::string owner;  // The class of a method, or empty.
};

struct Stack {
  std::vector<NativeFrame> native;
  std::vector<PythonFrame> python;
};

struct NamedTensor {
  Range range;
  std::string label;
};

struct File {
  std::string path;
  std::string format;
  bool compressed = false;
  uint64_t size = 0;
  std::vector<NamedTensor> tensors;
};

// Every index in it is in range.
struct Snapshot {
  SnapshotRecord record;
  std::vector<HeldBlock> blocks;
  std::vector<GraphNode> nodes;
  std::vector<GraphEdge> edges;
  std::vector<std::string> texts;
};

// A record with the bytes that follow it.
template <typename Record>
struct WithTail {
  Record record;
  std::string_view tail;
};

struct Recording {
  std::filesystem::path path;
  std::string damage;  // Where and why reading stopped; empty if the file is whole.
  Header header;       // All zero, but for its first fields, if even that is missing.
  Options options;
  std::string host;
  std::string directory;
  std::string forked_from;  // The name of the recording that defines the ids this one does not.
  std::vector<std::string> command;

  std::map<std::string, Note> notes;
  std::map<ModuleId, Module> modules;
  std::map<CodeId, Code> codes;
  std::map<StackId, Stack> stacks;
  std::map<FileId, File> files;

  std::vector<FileUseRecord> file_uses;
  std::vector<BlockRecord> live_blocks;
  std::vector<AllocationSiteRecord> allocation_sites;
  std::vector<CopySiteRecord> copy_sites;
  std::vector<TimelineSample> timeline;
  std::vector<LagStep> lag;         // Oldest first.
  std::vector<Snapshot> snapshots;  // Oldest first.
  std::vector<CollectedRecord> collected;

  // The records that have no table above, oldest first: their fixed parts and their tails.
  std::map<RecordType, std::vector<std::pair<std::string, std::string>>> others;

  // The only way from one clock to the other, and so the way to compare times between processes.
  MachineTime OnMachineClock(ProgramTime time) const;

  // Those of one type. Nothing in them has been checked.
  template <typename Record>
  std::vector<WithTail<Record>> All() const {
    std::vector<WithTail<Record>> all;
    if (const auto it = others.find(Record::kType); it != others.end()) {
      for (const auto& [fixed, tail] : it->second) {
        WithTail<Record>& each = all.emplace_back(WithTail<Record>{{}, tail});
        fixed.copy(reinterpret_cast<char*>(&each.record), sizeof(Record));
      }
    }
    return all;
  }
};

// Fails only if the file cannot be read, is no recording, or is of a newer format.
absl::StatusOr<Recording> ReadRecording(const std::filesystem::path& path);
absl::StatusOr<Recording> ParseRecording(std::string_view bytes);

}  // namespace whoholds::recording
