// Captures the calling thread's stack, and writes each distinct one once.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "platform/modules.h"
#include "platform/unwind.h"
#include "tracker/blocks/script_frames.h"
#include "tracker/context.h"

namespace whoholds::tracker {

// Whose code made a call, apart from the runtimes of C and C++.
enum class Maker : uint8_t {
  kProgram,
  kInterpreter,
  kMalloc,  // A library that replaces the system's.
  kLibrary,
  kKeepsArenas,  // A library whose heap blocks are arenas.
};

class StackTable {
 public:
  struct Traits {
    recording::ModuleId library{};  // The maker's.
    Maker maker = Maker::kProgram;
    bool has_script = false;
    uint16_t import_frames = 0;  // Innermost ones, with none of the user's code in between.
    uint64_t users_line = 0;     // Equal for the same innermost line of the user's script.

    bool IsInImport() const { return import_frames > 0; }
  };
  // The stack of a sample only has to show a line. It is cut short, and cannot crowd out a block's.
  enum class Use : uint8_t { kBlock, kHint };

  StackTable(Context& context, ScriptFrames* script) : context_(context), script_(script) {}

  // `notice` hears of each module when a stack first passes through it.
  using Notice = absl::FunctionRef<void(const platform::Module&)>;
  // The same frames in other `scopes` are another stack.
  recording::StackId Capture(platform::Registers caller, std::string_view scopes, Notice notice,
                             Use use);
  // The same for a block outside any scope, if that takes no system call and no memory.
  std::optional<recording::StackId> Recognize(platform::Registers caller);

  // A backward pass on a GPU runs on threads of torch's own. Between these two calls, their stacks
  // get the script's frames of the thread that waits for them. A pass that one of them
  // starts within the first changes nothing.
  void LendScript(platform::Registers caller);
  void EndLoan();

  const Traits& TraitsOf(recording::StackId stack) const {
    return traits_[static_cast<size_t>(stack)];
  }
  const std::string& PathOf(recording::ModuleId library) const {
    return libraries_[static_cast<size_t>(library)].path;
  }
  // Whether it is of a thread that runs no script, in a process that does.
  bool LacksScript(recording::StackId stack) const {
    return last_with_script_ != recording::StackId{} && !TraitsOf(stack).has_script;
  }
  // The last one that has a line of the program's, as far as that can be told.
  recording::StackId Last() const { return LacksScript(last_) ? last_with_script_ : last_; }
  bool HasScripts() const { return last_with_script_ != recording::StackId{}; }
  // As far as the last stack tells.
  bool IsImporting() const { return TraitsOf(last_).IsInImport(); }
  // Empty for the system's own.
  const std::string& malloc_path() const { return malloc_path_; }

  // The return addresses of the last capture, innermost first.
  std::span<const uint64_t> LastCalls() const { return {native_.data(), depth_}; }

  // The files that may be a notebook's cells, and whose text is yet to be looked for.
  std::vector<std::string>& new_cells() { return new_cells_; }

  // A library was unloaded, and another may take its addresses.
  void ForgetAddresses();

 private:
  static constexpr size_t kMostNative = 256;
  static constexpr size_t kMostScript = 256;

  struct Library {
    std::string path;
    std::optional<Maker> maker;  // Empty for a runtime.
  };

  using Walk = absl::FunctionRef<std::span<ScriptFrames::Frame>()>;

  // Of the last native calls, and the script's frames that `walk` gives.
  recording::StackId Intern(uint64_t native_hash, std::string_view scopes, Notice notice, Use use,
                            Walk walk);
  bool BorrowsScript();
  recording::StackId Remember(recording::StackId stack);
  std::optional<Maker> MakerOf(const platform::Module& module, const std::string& path) const;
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
  std::vector<std::string> new_cells_;
  absl::flat_hash_map<std::pair<uint64_t, uint32_t>, uint32_t> lines_;
  std::vector<recording::PythonFrame> lent_;
  uint64_t lent_key_ = 0;
  uint32_t lender_ = 0;
  absl::flat_hash_map<uint32_t, bool> borrowers_;  // By thread.
  size_t hints_ = 0;
  recording::StackId last_{};
  recording::StackId last_with_script_{};
  std::vector<Traits> traits_{1};  // These two go by id.
  std::vector<Library> libraries_{1};
  absl::flat_hash_set<recording::CodeId> import_machinery_;
  absl::flat_hash_set<recording::CodeId> users_functions_;
  std::string malloc_path_ = platform::PathOfMalloc();
};

}  // namespace whoholds::tracker
