#include "preload/adoption.h"

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "hooks/python/existing.h"
#include "hooks/python/frames.h"
#include "platform/exclusive.h"
#include "platform/regions.h"
#include "recording/installed_paths.h"
#include "tracker/device/devices.h"

namespace whoholds::preload {
namespace {

using hooks::python::ExistingBuffer;
using tracker::ScriptFrames;
using tracker::Tracker;

// Findings are grouped by the name of this frame, and blocks are told apart by its key.
struct StandIn {
  std::string name;
  uint64_t key;
};

const StandIn* stand_in = nullptr;
uint64_t last_key = 0;

class AdoptionFrames final : public ScriptFrames {
 public:
  size_t Walk(std::span<Frame> out) override {
    if (stand_in == nullptr) return hooks::python::Frames().Walk(out);
    out[0] = {.code_key = stand_in->key};
    return 1;
  }
  Function FunctionOf(const Frame& frame) override {
    return stand_in == nullptr ? hooks::python::Frames().FunctionOf(frame)
                               : Function{stand_in->name, ""};
  }
  uint32_t LineOf(const Frame& frame) override {
    return stand_in == nullptr ? hooks::python::Frames().LineOf(frame) : 0;
  }
};

constinit AdoptionFrames frames;

template <typename Report>
void ReportAs(Tracker& tracker, const StandIn& frame, Report report) {
  stand_in = &frame;
  tracker.Adopt(report);
  stand_in = nullptr;
}

// The kernel splits a mapping wherever a part of it was given other advice or protection.
bool Continues(const platform::Region& before, const platform::Region& after) {
  return before.range.end == after.range.begin && before.inode == after.inode &&
         before.name == after.name && before.shared == after.shared &&
         before.offset + before.range.size() == after.offset;
}

}  // namespace

ScriptFrames& FramesOrAdoption() { return frames; }

void AdoptMappings(Tracker& tracker) {
  std::vector<platform::Region> regions;
  for (platform::Region& region : platform::ListRegions()) {
    if (!region.readable || !recording::IsAbsolutePath(region.name) ||
        platform::ModuleAt(region.range.begin))
      continue;
    if (!regions.empty() && Continues(regions.back(), region)) {
      regions.back().range.end = region.range.end;
    } else {
      regions.push_back(std::move(region));
    }
  }
  platform::ShareOwnDescriptors([&] {
    for (const platform::Region& region : regions) {
      // libc maps its locale data without passing a hook, and so would unmap it.
      if (region.range.size() < tracker.options().min_size ||
          region.name.starts_with("/usr/lib/locale/") ||
          tracker.blocks().HeldBlockAt(region.range.begin) != nullptr) {
        continue;
      }
      const auto add = [&](int descriptor) {
        ReportAs(tracker, {"(mapped before watching began)", ++last_key}, [&] {
          tracker.OnMap(region.range, {.descriptor = descriptor,
                                       .offset = region.offset,
                                       .shared = region.shared,
                                       .writable = region.writable});
        });
      };
      const bool is_shared_memory = region.shared && (platform::IsSharedMemoryPath(region.name) ||
                                                      region.name.starts_with("/dev/zero"));
      if (!platform::WithFileOf(region, add) && is_shared_memory) add(-1);
    }
  });
}

void AdoptPythonBuffers(Tracker& tracker) {
  // The walk refers to blocks, so none is added or removed during it.
  std::vector<std::pair<ExistingBuffer, std::string>> buffers;
  hooks::python::ForEachExistingBuffer(tracker,
                                       [&](ExistingBuffer buffer, const std::string& holder) {
                                         buffers.emplace_back(buffer, holder);
                                       });
  // A large block gets a stack to itself, so that a finding names the very pair that is equal.
  // Small ones share their variable's, since only sites of some size are searched for copies.
  const uint64_t large = tracker.options().min_finding / 8;
  absl::flat_hash_map<std::string, uint64_t> shared_keys;
  platform::ShareOwnDescriptors([&] {
    for (const auto& [existing, holder] : buffers) {
      const Range buffer = existing.addresses;
      const std::optional<int> gpu = existing.gpu;
      if (tracker.blocks().HeldBlockAt(buffer.begin) != nullptr ||
          (gpu && tracker.options().cuda == recording::CudaMode::kOff))
        continue;
      ++last_key;
      const StandIn frame{
          "(before watching began" + (holder.empty() ? "" : "; under " + holder) + ")",
          buffer.size() >= large ? last_key
                                 : shared_keys.try_emplace(holder, last_key).first->second};
      ReportAs(tracker, frame, [&] {
        if (gpu) return tracker.devices().ledger().OnTensor(buffer, *gpu);
        tracker.OnAllocate(buffer, recording::Allocator::kAdopted);
      });
    }
  });
}

}  // namespace whoholds::preload
