#include "hooks/torch/native_objects.h"

#include <deque>

#include "absl/container/flat_hash_set.h"
#include "hooks/torch/classes.h"
#include "hooks/torch/self_check.h"
#include "hooks/torch/tensor.h"
#include "recording/format/dtype.h"

namespace whoholds::hooks::torch {
namespace {

constexpr size_t kNodeWords = 200;
constexpr size_t kAutogradWords = 40;
constexpr uint64_t kLongestVector = kMiB;  // Bytes.
constexpr uint64_t kHasPythonObject = uint64_t{1} << 63;

// Where a node's own fields end and its subclass's begin, in words. Zero until it is learnt.
size_t node_size = 0;

bool IsIntrusive() { return NodePointerKind() == NodePointer::kIntrusive; }
size_t PointerWords() { return IsIntrusive() ? 1 : 2; }
size_t EdgesWord() { return 5 + kMutexWords + PointerWords(); }

// The elements of the std::vector at the start of the words, or nothing.
Range VectorAt(std::span<const uint64_t> words) {
  const bool plausible = words.size() >= 3 && LooksLikePointer(words[0]) && words[0] < words[1] &&
                         words[1] <= words[2] && words[2] - words[0] <= kLongestVector &&
                         words[1] % 8 == 0;
  return plausible ? Range{words[0], words[1]} : Range{};
}

std::vector<uint64_t> WordsIn(Range range) {
  std::vector<uint64_t> words(range.size() / 8);
  ReadWords(range.begin, words);
  return words;
}

// A name precedes the gradient, and is one word long in the old C++ ABI and four in the new.
size_t GradientWord(std::span<const uint64_t> autograd, Classes& classes) {
  const Class::Kind kind = classes.Of(autograd[2]).kind;
  return kind == Class::kTensor || kind == Class::kUndefinedTensor ? 2 : 5;
}

std::string NameOf(const Tensor& tensor) {
  std::string name = "Tensor " + std::string(Describe(tensor.type).name) + "[";
  if (tensor.sizes == nullptr) return name + "...]";
  for (uint64_t i = 0; i < tensor.dimensions; ++i)
    name += (i > 0 ? ", " : "") + std::to_string(tensor.sizes[i]);
  return name + "]";
}

}  // namespace

Ref NativeObjects::Identify(uint64_t word) {
  switch (classes_.Of(word).kind) {
    case Class::kTensor:
      return {Ref::kTensor, word};
    case Class::kStorage:
      return {Ref::kStorage, word};
    case Class::kNode:
      if (NodePointerKind() != NodePointer::kUnknown) return {Ref::kNode, word};
      gap_ = "autograd graphs were not followed: this torch's backward passes cannot be seen";
      return {};
    default:
      return {};
  }
}

const NativeObject& NativeObjects::Describe(Ref object) {
  const auto [entry, is_new] = known_.try_emplace(object.address());
  NativeObject& out = entry->second;
  if (!is_new) return out;
  if (object.kind() == Ref::kTensor) DescribeTensor(object.address(), out);
  if (object.kind() == Ref::kStorage) DescribeStorage(object.address(), out);
  if (object.kind() == Ref::kNode) DescribeNode(object.address(), out);
  std::erase_if(out.references, [](const Reference& each) { return each.target.address() == 0; });
  return out;
}

// Torch keeps a wrapper alive for as long as C++ holds the object, in one of two ways.
void NativeObjects::AddWrapper(uint64_t object, uint64_t counts, uint64_t slot, NativeObject& out) {
  const bool owns =
      (slot & 1) != 0 || ((counts & kHasPythonObject) != 0 && (counts & UINT32_MAX) > 1);
  const uint64_t wrapper = slot & ~uint64_t{1};
  if (owns && python_.Unwrap(wrapper).address() == object) {
    out.references.push_back({{Ref::kPython, wrapper}, EdgeKind::kTwin});
  }
}

void NativeObjects::DescribeTensor(uint64_t address, NativeObject& out) {
  out.name = "Tensor";
  Calibrate(reinterpret_cast<const void*>(address));
  if (CalibrationState() != Calibration::kDone) {
    if (CalibrationState() == Calibration::kFailed)
      gap_ = "this torch's tensors have an unknown layout";
    return;
  }
  const Offsets& at = TensorOffsets();
  const auto words = Words<kImplWords + 8>(address);
  out.reference_count = words[1] & UINT32_MAX;
  const uint64_t storage = words[at.storage];
  if (classes_.Of(storage).kind == Class::kStorage) {
    out.references.push_back({{Ref::kStorage, storage}, EdgeKind::kBase});
    if (const auto tensor = ReadCopiedTensor(words.data(), Words<kStorageWords>(storage).data())) {
      out.name = NameOf(*tensor);
      out.view = Range::Of(tensor->address, tensor->elements * SizeOf(tensor->type));
    }
  }
  AddWrapper(address, words[1], words[at.shape - 1], out);
  if (classes_.Of(words[at.storage + 1]).kind == Class::kAutogradData) {
    DescribeAutogradData(words[at.storage + 1], storage, out);
  }
  // A sparse tensor keeps its indices and values in tensors of their own, after the usual fields.
  const std::string& type = classes_.Of(address).name;
  size_t parts = type == "SparseTensorImpl" ? 2 : type == "SparseCsrTensorImpl" ? 3 : 0;
  for (size_t i = at.shape + 14; parts > 0 && i < words.size(); ++i) {
    if (classes_.Of(words[i]).kind != Class::kTensor) continue;
    out.references.push_back({{Ref::kTensor, words[i]},
                              EdgeKind::kReference,
                              --parts == 0 ? ".values()" : ".indices()"});
  }
}

void NativeObjects::DescribeAutogradData(uint64_t address, uint64_t storage, NativeObject& out) {
  const auto words = Words<kAutogradWords>(address);
  const size_t gradient = GradientWord(words, classes_);
  out.references.push_back({Identify(words[gradient]), EdgeKind::kReference, ".grad"});
  out.references.push_back({Identify(words[gradient + 1]), EdgeKind::kGradFn, ".grad_fn"});
  // The node, a weak pointer and a shared one lie before the hooks.
  const size_t hooks = gradient + 3 + (2 * PointerWords());
  AddHooks(std::span(words).subspan(hooks, 3), out);
  if (classes_.Of(address).name != "DifferentiableViewMeta") return;
  const size_t storage_word = TensorOffsets().storage;
  for (const uint64_t word : std::span(words).subspan(hooks + 3)) {
    if (classes_.Of(word).kind == Class::kTensor && Words<4>(word)[storage_word] == storage) {
      out.references.push_back({{Ref::kTensor, word}, EdgeKind::kBase, "._base"});
      return;
    }
  }
}

void NativeObjects::AddHooks(std::span<const uint64_t> words, NativeObject& out) {
  for (size_t i = 0; i < words.size(); ++i) {
    const Range hooks = VectorAt(words.subspan(i));
    if (hooks.empty() || classes_.Of(Words<1>(hooks.begin)[0]).kind == Class::kTensor) continue;
    for (const uint64_t hook : WordsIn(hooks.Clip(Range::Of(hooks.begin, 256)))) {
      const uint64_t functions = Words<2>(hook)[1];
      if (classes_.Of(hook).kind == Class::kPythonHook && python_.IsLiveObject(functions)) {
        out.references.push_back(
            {{Ref::kPython, functions}, EdgeKind::kReference, "._backward_hooks"});
      }
    }
  }
}

void NativeObjects::DescribeStorage(uint64_t address, NativeObject& out) {
  out.name = "Storage";
  const auto words = Words<kStorageWords>(address);
  out.reference_count = words[1] & UINT32_MAX;
  // A storage may be met before any tensor has shown the layout; torch 2.3 on has the usual one.
  const size_t data = CalibrationState() == Calibration::kDone ? TensorOffsets().data : 2;
  if (const tracker::Block* block = blocks_.HeldBlockAt(words[data])) {
    // A storage over a small part of a heap block was made from somebody else's memory.
    const bool owns = block->IsMapping() || words[data + kSizeAfterData] >= block->size / 2;
    out.references.push_back(
        {{Ref::kBlock, block}, owns ? EdgeKind::kOwns : EdgeKind::kPointsInto});
  }
  if (out.references.empty()) return;
  for (const uint64_t slot : std::span(words).subspan(data + kSizeAfterData + 1, 6)) {
    if (out.references.size() == 1 && LooksLikePointer(slot & ~uint64_t{1}))
      AddWrapper(address, words[1], slot, out);
  }
}

std::vector<uint64_t> NativeObjects::NextNodes(std::span<const uint64_t> node) {
  const std::vector<uint64_t> edges = WordsIn(VectorAt(node.subspan(EdgesWord())));
  std::vector<uint64_t> next;
  for (size_t i = 0; i < edges.size(); i += PointerWords() + 1) {
    next.push_back(classes_.Of(edges[i]).kind == Class::kNode ? edges[i] : 0);
  }
  return next;
}

// Every graph ends in AccumulateGrad nodes, whose first own field is a tensor that points back.
void NativeObjects::LearnNodeSize(uint64_t node) {
  constexpr size_t kMostVisited = 10'000;
  std::deque<uint64_t> queue = {node};
  absl::flat_hash_set<uint64_t> seen;
  for (; !queue.empty() && seen.size() < kMostVisited; queue.pop_front()) {
    if (queue.front() == 0 || !seen.insert(queue.front()).second) continue;
    const auto words = Words<kNodeWords>(queue.front());
    std::ranges::copy(NextNodes(words), std::back_inserter(queue));
    if (classes_.Of(queue.front()).name != "AccumulateGrad") continue;
    for (size_t i = EdgesWord() + 3; i < words.size(); ++i) {
      if (classes_.Of(words[i]).kind != Class::kTensor) continue;
      const auto autograd = Words<kAutogradWords>(Words<5>(words[i])[TensorOffsets().storage + 1]);
      if (autograd[GradientWord(autograd, classes_) + 1 + PointerWords()] == queue.front())
        node_size = i;
    }
    if (node_size != 0) return;
  }
  gap_ = "tensors saved for backward were not followed: this torch's nodes have an unknown layout";
}

void NativeObjects::DescribeNode(uint64_t address, NativeObject& out) {
  const auto words = Words<kNodeWords>(address);
  out.name = classes_.Of(address).name;
  out.reference_count = (IsIntrusive() ? words[1] : Words<2>(words[2])[1]) & UINT32_MAX;
  size_t index = 0;
  for (const uint64_t next : NextNodes(words)) {
    out.references.push_back({{Ref::kNode, next},
                              EdgeKind::kReference,
                              ".next_functions[" + std::to_string(index++) + "][0]"});
  }
  if (IsIntrusive()) AddWrapper(address, words[1], words[EdgesWord() + 3], out);
  const size_t hook_words = 12 + kHashMapWords;
  AddHooks(std::span(words).subspan(EdgesWord() + 4, hook_words), out);
  if (node_size == 0 && gap_.empty() && CalibrationState() == Calibration::kDone)
    LearnNodeSize(address);
  if (node_size != 0) DescribeSaved(std::span(words).subspan(node_size), out);
}

void NativeObjects::DescribeSaved(std::span<const uint64_t> words, NativeObject& out) {
  if (out.name == "AccumulateGrad") {
    out.references.push_back({Identify(words[0]), EdgeKind::kReference, ".variable"});
  } else if (out.name == "PyNode" && python_.IsLiveObject(words[0]) && !IsIntrusive()) {
    out.references.push_back({{Ref::kPython, words[0]}, EdgeKind::kTwin});
  } else if (out.name == "CopySlices") {
    const auto inner = std::ranges::find_if(
        words, [&](uint64_t w) { return classes_.Of(w).kind == Class::kNode; });
    if (inner != words.end())
      out.references.push_back({Identify(*inner), EdgeKind::kReference, ".fn"});
  }
  // Saved tensors lie among other fields, and nothing says where the node ends. But one that was
  // released still points to torch's undefined tensor, so they can be counted off.
  const std::vector<std::string> names = python_.SavedNames(out.name);
  auto name = names.begin();
  for (size_t i = 0; name != names.end() && i + 2 < words.size(); ++i) {
    const Class::Kind kind = classes_.Of(words[i]).kind;
    const bool is_saved = (kind == Class::kTensor || kind == Class::kUndefinedTensor) &&
                          words[i + 1] == 0 && words[i + 2] == 0;
    if (is_saved) {
      out.references.push_back({Identify(words[i]), EdgeKind::kSaved, "." + *name++});
    } else if (AddTensorsIn(VectorAt(words.subspan(i)), "." + *name, out.references) > 0) {
      ++name;
    } else if (name->ends_with('s') && words[i] != 0 && words[i] == words[i + 1] &&
               words[i] <= words[i + 2]) {
      ++name;  // A list that backward has emptied.
    }
  }
}

size_t NativeObjects::AddTensorsIn(Range vector, const std::string& label,
                                   std::vector<Reference>& out) {
  constexpr uint64_t kSmallestSavedTensor = 64;
  const Class::Kind first = vector.size() >= kSmallestSavedTensor
                                ? classes_.Of(Words<1>(vector.begin)[0]).kind
                                : Class::kOther;
  if (first != Class::kTensor && first != Class::kUndefinedTensor) return 0;
  size_t count = 0;
  const std::vector<uint64_t> words = WordsIn(vector);
  for (size_t i = 0; i + 2 < words.size(); ++i) {
    const Class::Kind kind =
        words[i + 1] == 0 && words[i + 2] == 0 ? classes_.Of(words[i]).kind : Class::kOther;
    if (kind == Class::kTensor)
      out.push_back(
          {{Ref::kTensor, words[i]}, EdgeKind::kSaved, label + "[" + std::to_string(count) + "]"});
    if (kind == Class::kTensor || kind == Class::kUndefinedTensor) ++count;
  }
  return count;
}

void NativeObjects::AddSavedLists(std::span<const uint64_t> words, std::vector<Reference>& out) {
  if (NodePointerKind() == NodePointer::kUnknown) return;
  for (size_t i = 0; i < words.size(); ++i) {
    if (AddTensorsIn(VectorAt(words.subspan(i)), ".saved_tensors", out) > 0) return;
  }
}

}  // namespace whoholds::hooks::torch
