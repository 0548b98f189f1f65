#include "tracker/blocks/stack_table.h"

#include <xxhash.h>

#include <utility>

#include "platform/host_thread.h"
#include "platform/mix.h"
#include "recording/format/api_format.h"
#include "recording/format/privacy_format.h"
#include "recording/known_libraries.h"
#include "tracker/blocks/callers.h"

namespace whoholds::tracker {
namespace {

// Recursion can make stacks without end. Past this many, new ones keep only their innermost frames.
constexpr size_t kMostFullStacks = 50'000;
constexpr size_t kMostFullHints = 20'000;
constexpr size_t kShortStack = 8;
constexpr size_t kNativeFramesOfHint = 32;
constexpr uint32_t kMostFruitlessImports = 2;

// This thread's, as far as its stacks show.
struct Imports {
  bool is_under_way = false;
  uint32_t fruitless = 0;  // In a row, whose stacks showed no file that was new.
};
constinit thread_local Imports imports;

uint64_t Hash(std::string_view bytes, uint64_t seed = 0) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t KeyOf(uint64_t native_hash, std::span<const ScriptFrames::Frame> script, uint64_t seed) {
  uint64_t hash = native_hash ^ seed;
  for (const auto& frame : script) hash = platform::Mix(hash, frame.code_key ^ frame.position);
  return hash;
}

template <typename Id, typename Map>
Id NextId(const Map& map) {
  return Id{static_cast<uint32_t>(map.size())};
}

}  // namespace

recording::StackId StackTable::Capture(platform::Registers caller, std::string_view scopes,
                                       Notice notice, Use use) {
  const platform::Unwinder::Result unwound = unwinder_.Unwind(
      caller, std::span(native_).first(use == Use::kHint ? kNativeFramesOfHint : kMostNative));
  depth_ = unwound.depth;
  const auto intern_without = [&](size_t innermost) {
    return Intern(unwound.hash, scopes, notice, use, [&] {
      const bool safe = script_ != nullptr && !unwound.in_signal_handler;
      const std::span script(frames_.data(), safe ? script_->Walk(frames_) : 0);
      return script.subspan(std::min(innermost, script.size()));
    });
  };
  const size_t known_files = stamped_files_.size();
  const recording::StackId stack = intern_without(0);
  const size_t in_import = TraitsOf(stack).import_frames;
  const bool was_in_import = std::exchange(imports.is_under_way, in_import > 0);
  if (in_import == 0) return Remember(stack);
  // An import that fails may be tried again in each turn of a loop. That is no start-up, so it is
  // charged to the line that asks for it.
  if (stamped_files_.size() > known_files) {
    imports.fruitless = 0;
  } else if (!was_in_import) {
    ++imports.fruitless;
  }
  return Remember(imports.fruitless > kMostFruitlessImports ? intern_without(in_import) : stack);
}

recording::StackId StackTable::Intern(uint64_t native_hash, std::string_view scopes, Notice notice,
                                      Use use, Walk walk) {
  const uint64_t seed = scopes.empty() ? 0 : Hash(scopes);
  std::span native = LastCalls();
  std::span script = walk();
  const bool borrows = use == Use::kBlock && !lent_.empty() && BorrowsScript();
  const auto key = [&] { return KeyOf(native_hash, script, borrows ? seed ^ lent_key_ : seed); };
  if (const auto known = by_addresses_.find(key()); known != by_addresses_.end())
    return known->second;

  const bool grouped = use == Use::kHint ? hints_ >= kMostFullHints
                                         : by_addresses_.size() >= kMostFullStacks + hints_;
  if (grouped) native = native.first(std::min(native.size(), kShortStack));
  std::string tail;
  Traits traits;
  for (const uint64_t pc : native) {
    const recording::NativeFrame frame = Describe(pc, notice);
    tail += recording::BytesOf(&frame, 1);
    const std::optional<Maker> maker = libraries_[static_cast<size_t>(frame.module)].maker;
    if (maker && traits.library == recording::ModuleId{}) traits = {frame.module, *maker};
  }
  if (script.empty()) script = walk();  // Those frames may have shown where the interpreter is.
  const size_t most = grouped ? kShortStack : frames_.size();
  std::vector<recording::PythonFrame> described;
  for (const auto& each : script.first(std::min(script.size(), most)))
    described.push_back(Describe(each));
  if (borrows) described.insert(described.end(), lent_.begin(), lent_.end());
  described.resize(std::min(described.size(), most));
  bool is_users = false;
  size_t seen = 0;
  for (const recording::PythonFrame& frame : described) {
    ++seen;
    tail += recording::BytesOf(&frame, 1);
    traits.has_script = true;
    if (!is_users && users_functions_.contains(frame.code)) {
      is_users = true;
      traits.users_line = (static_cast<uint64_t>(frame.code) << 32) | frame.line;
    }
    if (!is_users && import_machinery_.contains(frame.code)) traits.import_frames = seen;
  }
  const auto [entry, is_new] = by_content_.try_emplace(Hash(tail, seed + native.size()));
  if (is_new) {
    entry->second = NextId<recording::StackId>(by_content_);
    traits_.push_back(traits);
    context_.writer.Append(
        recording::StackRecord{entry->second, static_cast<uint16_t>(native.size()),
                               static_cast<uint16_t>(described.size())},
        tail);
    if (!scopes.empty())
      context_.writer.Append(recording::StackScopesRecord{entry->second}, scopes);
  }
  if (!grouped) by_addresses_[key()] = entry->second;
  if (!grouped && use == Use::kHint) ++hints_;
  return entry->second;
}

[[gnu::hot]] std::optional<recording::StackId> StackTable::Recognize(platform::Registers caller) {
  const auto unwound = lent_.empty() ? unwinder_.Recall(caller, native_) : std::nullopt;
  if (!unwound || unwound->in_signal_handler) return std::nullopt;
  depth_ = unwound->depth;
  const std::span script(frames_.data(), script_ != nullptr ? script_->Walk(frames_) : 0);
  const auto known = by_addresses_.find(KeyOf(unwound->hash, script, 0));
  if (known == by_addresses_.end() || TraitsOf(known->second).IsInImport()) return std::nullopt;
  imports.is_under_way = false;
  return Remember(known->second);
}

void StackTable::LendScript(platform::Registers caller) {
  if (!lent_.empty()) {
    depth_ = unwinder_.Unwind(caller, native_).depth;
    if (BorrowsScript()) return;
  }
  const size_t depth = script_ != nullptr ? script_->Walk(frames_) : 0;
  lent_.clear();
  for (const auto& frame : std::span(frames_).first(depth)) lent_.push_back(Describe(frame));
  lent_key_ = Hash(recording::BytesOf(lent_.data(), lent_.size()));
  lender_ = platform::HostThreadId(context_.writer.header().pid);
  borrowers_ = {{lender_, false}};
}

void StackTable::EndLoan() {
  if (lender_ == platform::HostThreadId(context_.writer.header().pid)) lent_.clear();
}

bool StackTable::BorrowsScript() {
  const uint32_t thread = platform::HostThreadId(context_.writer.header().pid);
  if (const auto known = borrowers_.find(thread); known != borrowers_.end()) return known->second;
  // Only a whole stack shows who started the thread.
  if (depth_ == native_.size()) return false;
  return borrowers_[thread] = IsTorchsThread(LastCalls());
}

[[gnu::hot]] recording::StackId StackTable::Remember(recording::StackId stack) {
  if (TraitsOf(stack).has_script) last_with_script_ = stack;
  return last_ = stack;
}

void StackTable::ForgetAddresses() {
  unwinder_.Forget();
  by_addresses_.clear();
  hints_ = 0;
  modules_by_address_.clear();
}

std::optional<Maker> StackTable::MakerOf(const platform::Module& module,
                                         const std::string& path) const {
  if (known::LibraryIs(path, known::kRuntime)) return std::nullopt;
  if (platform::FindExport(module, "PyObject_Malloc") != nullptr) return Maker::kInterpreter;
  // Of an executable with a malloc of its own, not every mapping is that malloc's.
  if (path == malloc_path_ && module.name[0] != '\0') return Maker::kMalloc;
  if (known::LibraryIs(path, known::kKeepsArenas)) return Maker::kKeepsArenas;
  // The standard library's mmap module maps what the program asks for.
  const bool is_standard =
      recording::IsInstalledPython(path) && !recording::IsInInstalledPackage(path);
  return known::IsInstalledLibrary(path) && !is_standard ? Maker::kLibrary : Maker::kProgram;
}

recording::NativeFrame StackTable::Describe(uint64_t pc, Notice notice) {
  const auto module = platform::ModuleAt(pc - 1);
  if (!module) return {};
  recording::ModuleId& id = modules_by_address_[module->range.begin];
  if (id == recording::ModuleId{}) {
    const std::string path = platform::PathOf(*module);
    const auto [entry, is_new] = modules_by_path_.try_emplace(Hash(path));
    if (is_new) {
      entry->second = NextId<recording::ModuleId>(modules_by_path_);
      libraries_.push_back({path, MakerOf(*module, path)});
      const auto file = platform::IdentifyFile(path).value_or(platform::FileIdentity{});
      context_.writer.Append(
          recording::ModuleRecord{
              .id = entry->second, .file_size = file.size, .file_modified = file.modified},
          path);
      context_.writer.Append(
          recording::FileStampRecord{.module = entry->second, .stamp = platform::StampFile(path)});
    }
    id = entry->second;
    notice(*module);
  }
  return {id, static_cast<uint32_t>(pc - module->bias)};
}

recording::PythonFrame StackTable::Describe(const ScriptFrames::Frame& frame) {
  const auto [code, is_new] = codes_.try_emplace(frame.code_key);
  if (is_new) {
    code->second = NextId<recording::CodeId>(codes_);
    const ScriptFrames::Function function = script_->FunctionOf(frame);
    context_.writer.Append(recording::CodeRecord{.id = code->second},
                           function.name + '\0' + function.file + '\0' + function.owner);
    if (function.file.starts_with(known::kImportMachinery)) import_machinery_.insert(code->second);
    if (!recording::IsInstalledPython(function.file) && !function.file.starts_with('<'))
      users_functions_.insert(code->second);
    if (stamped_files_.insert(Hash(function.file)).second) {
      context_.writer.Append(recording::FileStampRecord{
          .code = code->second, .stamp = platform::StampFile(function.file)});
      if (known::IsCellFile(function.file)) new_cells_.push_back(function.file);
    }
  }
  const auto [line, is_new_line] = lines_.try_emplace({frame.code_key, frame.position});
  if (is_new_line) line->second = script_->LineOf(frame);
  return {.code = code->second, .line = line->second, .entry = frame.entry};
}

}  // namespace whoholds::tracker
