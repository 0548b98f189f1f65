// The texts for a pointer graph's nodes and pointers. Most are requests for a name, which the
// command answers: see recording/format/native_format.h.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "hooks/native/pointer_graph.h"
#include "hooks/torch/native_objects.h"
#include "platform/unwind.h"
#include "recording/format/native_format.h"

namespace whoholds::hooks::native {

class Names {
 public:
  Names(const PointerGraph& graph, torch::NativeObjects& tensors)
      : graph_(graph), tensors_(tensors) {}

  std::string OfNode(uint32_t index);
  // Empty for a step that no person would name, such as from a tensor to its storage.
  std::string OfPointer(const Pointer& pointer);

 private:
  struct Frame {
    uint64_t pc;
    uint64_t top;  // Its slots lie below.
  };

  std::string Request(recording::NameKind kind, uint64_t in_module, uint64_t number,
                      const std::string& text);
  std::string OfRoot(const Pointer& root);
  std::string OfStackSlot(const platform::ThreadState& thread, uint64_t slot);
  const std::vector<Frame>& FramesOf(const platform::ThreadState& thread);
  // The type that says most about the node: its own, or that of its control block.
  const Type& TypeOf(const Node& node) const;

  const PointerGraph& graph_;
  torch::NativeObjects& tensors_;
  platform::Unwinder unwinder_;
  absl::flat_hash_map<uint64_t, std::string> modules_;
  absl::flat_hash_map<int64_t, std::vector<Frame>> frames_;
};

}  // namespace whoholds::hooks::native
