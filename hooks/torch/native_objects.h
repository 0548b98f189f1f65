// The references among torch's C++ objects, which Python's collector cannot see: from a tensor to
// its storage, base, gradient and autograd node, and from a node to what it saved.
//
// Nothing of torch's is called. Every word is a copy, and every pointer is checked by its class.
#pragma once

#include <string>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "hooks/reference.h"
#include "hooks/torch/rtti.h"
#include "tracker/blocks/block_table.h"

namespace whoholds::hooks::torch {

struct NativeObject {
  std::string name;
  uint64_t reference_count = 0;
  Range view;
  std::vector<Reference> references;
};

// What the walk needs to know about Python.
class PythonSide {
 public:
  // The C++ object that a word wraps, if that word is the address of a live wrapper.
  virtual Ref Unwrap(uint64_t word) = 0;
  virtual bool IsLiveObject(uint64_t word) = 0;
  // What a kind of autograd node saves, in order.
  virtual std::vector<std::string> SavedNames(const std::string& node) = 0;

 protected:
  ~PythonSide() = default;
};

class NativeObjects {
 public:
  NativeObjects(const tracker::BlockTable& blocks, PythonSide& python)
      : blocks_(blocks), python_(python) {}

  // The same answer every time, so that two passes agree.
  const NativeObject& Describe(Ref object);
  // For one that will not be asked about again.
  void Forget(Ref object) { known_.erase(object.address()); }

  // The tensor, storage or node that a word points to; a null reference otherwise.
  Ref Identify(uint64_t word);
  // Whether a wrapper's reference to the object is counted. Older versions lend it while C++ owns
  // the wrapper.
  static bool IsLent(const uint64_t* wrapper) {
    return (wrapper[2] & 0xff) == 1 && wrapper[2] < 0x10000;
  }

  // For the words of a custom function's context: the tensors of save_for_backward.
  void AddSavedLists(std::span<const uint64_t> words, std::vector<Reference>& out);

  // What this torch did not let us follow; empty if nothing.
  const std::string& gap() const { return gap_; }

 private:
  void DescribeTensor(uint64_t address, NativeObject& out);
  void DescribeAutogradData(uint64_t address, uint64_t storage, NativeObject& out);
  void DescribeStorage(uint64_t address, NativeObject& out);
  void DescribeNode(uint64_t address, NativeObject& out);
  void DescribeSaved(std::span<const uint64_t> words, NativeObject& out);
  void AddWrapper(uint64_t object, uint64_t counts, uint64_t slot, NativeObject& out);
  void AddHooks(std::span<const uint64_t> words, NativeObject& out);
  // Returns how many it found.
  size_t AddTensorsIn(Range vector, const std::string& label, std::vector<Reference>& out);
  std::vector<uint64_t> NextNodes(std::span<const uint64_t> node);
  void LearnNodeSize(uint64_t node);

  const tracker::BlockTable& blocks_;
  PythonSide& python_;
  PageCopies pages_;
  Classes classes_;
  absl::node_hash_map<uint64_t, NativeObject> known_;
  std::string gap_;
};

}  // namespace whoholds::hooks::torch
