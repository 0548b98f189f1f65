#include "hooks/native/names.h"

#include "platform/files.h"
#include "platform/process.h"

namespace whoholds::hooks::native {

using recording::kNameMark;
using recording::NameKind;

std::string Names::Request(NameKind kind, uint64_t in_module, uint64_t number,
                           const std::string& text) {
  const auto module = platform::ModuleAt(in_module);
  if (!module) return "?";
  std::string& fields = modules_[module->range.begin];
  if (fields.empty()) {
    const std::string path = platform::PathOf(*module);
    const auto file = platform::IdentifyFile(path).value_or(platform::FileIdentity{});
    fields = kNameMark + path + kNameMark + std::to_string(file.size) + kNameMark +
             std::to_string(file.modified) + kNameMark;
  }
  if (kind == NameKind::kGlobal || kind == NameKind::kFrame) number -= module->bias;
  return std::string{kNameMark, static_cast<char>(kind)} + fields + std::to_string(number) +
         kNameMark + text;
}

const Type& Names::TypeOf(const Node& node) const {
  const Type* outer = node.manager != kNone ? graph_.nodes()[node.manager].type : nullptr;
  return node.type->mangled.empty() && outer != nullptr && outer->is_control_block ? *outer
                                                                                   : *node.type;
}

std::string Names::OfNode(uint32_t index) {
  const Node& node = graph_.nodes()[index];
  if (node.type->is_tensor) return tensors_.Describe({Ref::kTensor, node.range.begin}).name;
  if (node.type->is_storage) return "Storage";
  const Type& type = TypeOf(node);
  if (!type.mangled.empty()) return Request(NameKind::kType, type.vtable, 0, type.mangled);
  if (node.block == nullptr) return std::to_string(node.range.size()) + "-byte block";
  return node.block->IsMapping() ? "mapping" : "buffer";
}

std::string Names::OfPointer(const Pointer& pointer) {
  if (pointer.is_root) return OfRoot(pointer);
  const Node& from = graph_.nodes()[pointer.from];
  const Node& to = graph_.nodes()[pointer.to];
  if (to.manager == pointer.from || from.type->is_storage ||
      (from.type->is_tensor && to.type->is_storage)) {
    return "";
  }
  const uint64_t offset = pointer.slot - from.range.begin;
  const Type& type = TypeOf(from);
  if (type.mangled.empty()) return "[+" + std::to_string(offset) + "]";
  return Request(NameKind::kField, type.vtable,
                 from.type->is_in_place ? SaturatingSub(offset, type.HeaderSize()) : offset,
                 type.mangled);
}

std::string Names::OfRoot(const Pointer& root) {
  const Area& area = graph_.AreaOf(root);
  switch (area.kind) {
    case Area::kUserGlobals:
    case Area::kLibraryGlobals:
      return Request(NameKind::kGlobal, area.range.begin, root.slot, "");
    case Area::kThreadLocals:
      return "a thread-local";
    case Area::kStack:
      return OfStackSlot(*area.thread, root.slot);
    case Area::kHeap:
      return "a block that was not followed";
    default:
      return "mapped memory";
  }
}

// A library's frame holds what its caller had in registers, so the slot goes to the next frame of
// the user's.
std::string Names::OfStackSlot(const platform::ThreadState& thread, uint64_t slot) {
  const bool is_main = thread.id == platform::ProcessId();
  const std::string prefix = is_main ? "" : "another thread's ";
  const std::vector<Frame>& frames = FramesOf(thread);
  for (const Frame& frame : frames) {
    const auto module = platform::ModuleAt(frame.pc - 1);
    if (slot < frame.top && module && IsUserModule(*module))
      return Request(NameKind::kFrame, frame.pc - 1, frame.pc, prefix);
  }
  const bool is_above = frames.size() > 1 && slot >= frames[frames.size() - 2].top;
  return prefix + (is_above && !is_main ? "thread-local" : "stack");
}

const std::vector<Names::Frame>& Names::FramesOf(const platform::ThreadState& thread) {
  constexpr size_t kMostFrames = 256;
  const auto [entry, is_new] = frames_.try_emplace(thread.id);
  std::vector<Frame>& frames = entry->second;
  if (!is_new) return frames;
  for (platform::Registers at = thread.at; at.pc != 0 && frames.size() < kMostFrames;) {
    uint64_t pc = 0;
    const platform::Unwinder::Result step = unwinder_.Unwind(at, {&pc, 1});
    if (step.depth != 0) frames.push_back({pc, std::max(step.rest.sp, at.sp)});
    at = step.rest;
  }
  return frames;
}

}  // namespace whoholds::hooks::native
