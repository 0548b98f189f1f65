// Builds recordings in memory, for the tests of detectors. No program runs and no clock is read.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "analysis/analyze.h"
#include "analysis/detect.h"
#include "analysis/policy.h"
#include "recording/reader.h"
#include "recording/writer.h"

namespace whoholds::analysis::fixture {

using policy::kSecond;
using recording::EdgeKind;
using recording::MachineTime;
using recording::ProgramTime;
using recording::StackId;

inline constexpr uint64_t kMinFinding = 8 * kMiB;
inline constexpr uint64_t kLarge = 32 * kMiB;
inline constexpr uint64_t kEnd = 10 * kSecond;

// A reference, and the object that it leads to.
struct Step {
  std::string label;
  std::string object;
  EdgeKind kind = EdgeKind::kReference;
  uint64_t view_bytes = 0;  // Of a tensor or an array.
};

inline Step Local(const std::string& name, const std::string& object) {
  return {"main() local " + name, object, EdgeKind::kUserRoot};
}

class SnapshotBuilder {
 public:
  explicit SnapshotBuilder(recording::Snapshot& snapshot) : snapshot_(snapshot) {}

  // An object that nothing refers to yet.
  uint32_t Object(const std::string& name, uint64_t view_bytes = 0) {
    snapshot_.nodes.push_back({.name = Text(name), .view_bytes = view_bytes});
    return snapshot_.nodes.size() - 1;
  }

  void Refer(uint32_t from, uint32_t to, const std::string& label,
             EdgeKind kind = EdgeKind::kReference) {
    snapshot_.edges.push_back({from, to, Text(label), kind});
  }

  void SetClass(uint32_t object, const std::string& package, uint8_t methods = 0) {
    snapshot_.nodes[object].package = Text(package);
    snapshot_.nodes[object].methods = methods;
  }

  // Adds a chain of new objects, from the root unless told otherwise. Returns the last.
  uint32_t Path(const std::vector<Step>& steps, uint32_t from = 0) {
    for (const Step& step : steps) {
      const uint32_t to = Object(step.object, step.view_bytes);
      Refer(from, to, step.label, step.kind);
      from = to;
    }
    return from;
  }

  // A resident block that the object owns. The blocks of a snapshot are numbered from 1.
  recording::HeldBlock& Block(uint32_t owner, StackId stack, uint64_t size = kLarge) {
    const uint32_t node = Path({{"", "", EdgeKind::kOwns}}, owner);
    snapshot_.nodes[node].kind = recording::NodeKind::kBlock;
    snapshot_.blocks.push_back({.id = recording::BlockId{snapshot_.blocks.size() + 1},
                                .size = size,
                                .resident = {size},
                                .born = ProgramTime(kSecond),
                                .stack = stack,
                                .node = node});
    return snapshot_.blocks.back();
  }

 private:
  uint32_t Text(const std::string& text) {
    snapshot_.texts.push_back(text);
    return snapshot_.texts.size() - 1;
  }

  recording::Snapshot& snapshot_;
};

// One process, which runs from 0 to kEnd and then exits.
struct ProcessBuilder : recording::Recording {
  std::string script = "/app/main.py";

  // A line of the script, which has called `library`'s functions, innermost first.
  StackId Line(uint32_t line, std::vector<recording::Code> library = {}) {
    const StackId id{static_cast<uint32_t>(stacks.size() + 1)};
    library.push_back({"main", script});
    for (const recording::Code& code : library) {
      const recording::CodeId code_id{static_cast<uint32_t>(codes.size() + 1)};
      codes[code_id] = code;
      stacks[id].python.push_back({code_id, line});
    }
    return id;
  }

  // A stack without Python, in modules that are not on this machine, innermost first.
  StackId Native(const std::vector<std::string>& paths = {"/app/server"}) {
    const StackId id{static_cast<uint32_t>(stacks.size() + 1)};
    for (const std::string& module : paths) {
      const recording::ModuleId module_id{static_cast<uint32_t>(modules.size() + 1)};
      modules[module_id] = {module};
      stacks[id].native.push_back({module_id, 0x1000});
    }
    return id;
  }

  // The builder is good until the next call.
  SnapshotBuilder Snapshot(uint64_t time = 9 * kSecond, Moment moment = Moment::kSleep) {
    const auto id = static_cast<uint32_t>(snapshots.size() + 1);
    snapshots.push_back(
        {.record = {.id = id, .moment = moment, .whole_heap = 1, .time = ProgramTime(time)},
         .nodes = {{}},
         .texts = {""}});
    return SnapshotBuilder(snapshots.back());
  }

  template <typename Record>
  void Add(const Record& record, std::string_view tail = {}) {
    others[Record::kType].emplace_back(recording::BytesOf(&record, 1), tail);
  }
};

// Before they are weighed.
inline std::vector<Finding> Detected(const std::vector<recording::Recording>& recordings) {
  Run run(recordings);
  return Detect(run, kMinFinding);
}

class RunBuilder {
 public:
  ProcessBuilder& AddProcess() {
    ProcessBuilder& process = processes_.emplace_back();
    const auto pid = static_cast<int64_t>(processes_.size());
    process.path = "run/" + std::to_string(pid);
    process.header = {.pid = pid,
                      .last_event = ProgramTime(kEnd),
                      .min_finding = kMinFinding,
                      .ending = Ending::kExit};
    process.timeline = {{MachineTime(), {}}, {MachineTime(kEnd), {}}};
    return process;
  }

  std::vector<recording::Recording> Recordings() const {
    return {processes_.begin(), processes_.end()};
  }
  std::vector<Finding> Findings() const { return Detected(Recordings()); }

 private:
  std::deque<ProcessBuilder> processes_;
};

}  // namespace whoholds::analysis::fixture
