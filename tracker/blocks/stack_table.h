// Captures the calling thread's stack, and writes each distinct one once.
#pragma once

#include <array>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "platform/modules.h"
#include "platform/unwind.h"
#include "tracker/blocks/script_frames.h"
#include "tracker/context.h"

namespace whoholds::tracker {

class StackTable {
 public:
  StackTable(Context& context, ScriptFrames* script) : context_(context), script_(script) {}

  // `notice` hears of each module when a stack first passes through it.
  using Notice = absl::FunctionRef<void(const platform::Module&)>;
  // The same frames in other `scopes` are another stack.
  recording::StackId Capture(platform::Registers caller, std::string_view scopes, Notice notice);

  // The return addresses of the last capture, innermost first.
  std::span<const uint64_t> LastCalls() const { return {native_.data(), depth_}; }

  // A library was unloaded, and another may take its addresses.
  void ForgetAddresses();

 private:
  static constexpr size_t kMostNative = 256;
  static constexpr size_t kMostScript = 256;

  recording::NativeFrame Describe(uint64_t pc, Notice notice);
  recording::PythonFrame Describe(const ScriptFrames::Frame& frame);

  Context& context_;
  ScriptFrames* script_;
  platform::Unwinder unwinder_;
  std::array<uint64_t, kMostNative> native_{};
  size_t depth_ = 0;
  std::array<ScriptFrames::Frame, kMostScript> frames_{};
  absl::flat_hash_map<uint64_t, recording::StackId> by_addresses_;  // Keys are hashes.
  absl::flat_hash_map<uint64_t, recording::StackId> by_content_;
  absl::flat_hash_map<uint64_t, recording::ModuleId> modules_by_address_;
  absl::flat_hash_map<uint64_t, recording::ModuleId> modules_by_path_;
  absl::flat_hash_map<uint64_t, recording::CodeId> codes_;
  absl::flat_hash_set<uint64_t> stamped_files_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> lines_;
};

}  // namespace whoholds::tracker
