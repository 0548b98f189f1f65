#include "hooks/python/objects.h"

#include <algorithm>

#include "platform/memory.h"
#include "recording/known_libraries.h"

namespace whoholds::hooks::python {
namespace {

using Kind = Objects::Kind;
using torch::LooksLikePointer;
using torch::Words;

constexpr size_t kMostOpaqueWords = 48;
constexpr int kMostFollowed = 16;  // Opaque objects of one type whose pointers one walk follows.

// The words of the C structure at the bottom of an object's class.
std::span<const uint64_t> OwnWords(const Object* object) {
  const Object* type = TypeOf(object);
  while (BaseOf(type) != nullptr && BaseOf(BaseOf(type)) != nullptr) type = BaseOf(type);
  return {reinterpret_cast<const uint64_t*>(object), BasicSizeOf(type) / 8};
}

// Calls `visit` with the name of each of a type's computed attributes.
template <typename Visit>
void ForEachGetter(const Object* type, Visit visit) {
  for (const char* each = Field<const char*>(type, offset::kTypeGetters);
       each != nullptr && Field<const char*>(each, offset::kGetterName) != nullptr;
       each += size_of::kGetter) {
    visit(std::string_view(Field<const char*>(each, offset::kGetterName)));
  }
}

// For a type that was written in C. A Python class may take any name, but not these flags.
std::optional<Kind> KindOfNativeType(const Object* type) {
  constexpr std::array<std::pair<std::string_view, Kind>, 12> kKnown = {{
      {"numpy.ndarray", Kind::kArray},
      {"torch._C.TensorBase", Kind::kTensor},
      {"torch._C.StorageBase", Kind::kStorage},
      {"torch._C._FunctionBase", Kind::kNode},
      {"bytearray", Kind::kByteArray},
      {"set", Kind::kSet},
      {"frozenset", Kind::kSet},
      {"memoryview", Kind::kMemoryView},
      {"mmap.mmap", Kind::kBuffer},
      {"array.array", Kind::kBuffer},
      {"_io.BytesIO", Kind::kBuffer},
      {"_io.StringIO", Kind::kBuffer},
  }};
  if ((FlagsOf(type) & (kHeapType | kImmutableType)) == kHeapType) return std::nullopt;
  const auto known =
      std::ranges::find(kKnown, NameOfType(type), [](const auto& entry) { return entry.first; });
  if (known != kKnown.end()) return known->second;
  bool is_node = false;
  ForEachGetter(type, [&](std::string_view name) { is_node |= name == "next_functions"; });
  return is_node ? std::optional(Kind::kNode) : std::nullopt;
}

// For an address that may not be readable.
uint64_t TypeWordOf(uint64_t object) { return Words<2>(object)[offset::kObjectType / 8]; }

// Any memory may have the address of `type` as its second word. Only a class also heads its own
// method resolution order.
bool IsLiveType(uint64_t type) {
  const auto is = [](uint64_t object, uint64_t family) {
    return (Words<1>(TypeWordOf(object) + offset::kTypeFlags)[0] & family) != 0;
  };
  uint64_t meta = type;
  for (int depth = 0; depth < 4 && meta != reinterpret_cast<uint64_t>(py.PyType_Type); ++depth)
    meta = TypeWordOf(meta);
  if (meta != reinterpret_cast<uint64_t>(py.PyType_Type) || !is(type, kTypeFamily)) return false;
  const uint64_t order = Words<1>(type + offset::kTypeResolutionOrder)[0];
  return is(order, kTupleFamily) && Words<1>(order + py.layout.tuple_items)[0] == type;
}

// What pytest holds for its reports is not a test's fault, and its names are too common to go by.
bool IsOfPytest(const Object* type) {
  const Object* module = (FlagsOf(type) & kHeapType) != 0
                             ? ItemNamed(Member(type, offset::kTypeDict), "__module__")
                             : nullptr;
  return module != nullptr && Is(module, kTextFamily) &&
         RawText(module).first.starts_with(known::kPytestModules);
}

bool IsOpaqueType(const Object* type) {
  const std::string_view name = NameOfType(type);
  return (name.find('.') != std::string_view::npos || name.starts_with(known::kPybindTypes)) &&
         BasicSizeOf(type) > size_of::kObject &&
         !known::StartsWithOneOf(name, known::kTransparentTypes);
}

}  // namespace

Kind Objects::Classify(const Object* type) {
  const uint64_t flags = FlagsOf(type);
  if ((flags & kListFamily) != 0) return Kind::kList;
  if ((flags & kTupleFamily) != 0) return Kind::kTuple;
  if ((flags & kDictFamily) != 0) return Kind::kDict;
  if ((flags & (kTextFamily | kBytesFamily)) != 0) return Kind::kText;
  bool opaque = false;
  for (const Object* each = type; each != nullptr && (flags & kTypeFamily) == 0;
       each = BaseOf(each)) {
    if (const auto kind = KindOfNativeType(each)) return *kind;
    opaque = opaque || IsOpaqueType(each);
  }
  if (opaque) return Kind::kOpaque;
  return (flags & kCollectable) != 0 ? Kind::kPlain : Kind::kAtom;
}

// Where a wrapper is the only owner, torch shows the collector what the C++ side holds too. The
// walk finds those references where they really are, so here they would count twice.
bool Objects::IsBorrowed(const Object* wrapper, const Object* referent) {
  if (std::ranges::find(wrappers_referents_, referent) != wrappers_referents_.end()) return true;
  wrappers_referents_.push_back(referent);
  return KindOf(wrapper) == Kind::kTensor && KindOf(referent) == Kind::kNode;
}

void Objects::AddReferents(const Object* object, std::vector<Ref>& out) {
  ForEachReferent(object, {0, UINT64_MAX}, [&](const Object* referent, uint64_t /*position*/) {
    out.emplace_back(Ref::kPython, referent);
    return true;
  });
}

void Objects::AddBlockAt(uint64_t address, EdgeKind kind, std::vector<Reference>& out) const {
  const tracker::Block* block = address != 0 ? blocks_.HeldBlockAt(address) : nullptr;
  if (block != nullptr) out.push_back({{Ref::kBlock, block}, kind});
}

void Objects::AddHiddenReferences(const Object* object, std::vector<Reference>& out) {
  const Kind kind = KindOf(object);
  const auto* words = reinterpret_cast<const uint64_t*>(object);
  if (object == stand_in.object) AddBlockAt(stand_in.block, EdgeKind::kOwns, out);
  if (kind == Kind::kArray) {
    AddArrayReferences(object, out);
  } else if (kind == Kind::kTensor || kind == Kind::kStorage || kind == Kind::kNode) {
    const Ref inner = Unwrap(reinterpret_cast<uint64_t>(object));
    const bool lent = kind != Kind::kNode && torch::NativeObjects::IsLent(words);
    if (inner.address() != 0) out.push_back({inner, EdgeKind::kTwin, "", !lent});
    if (kind == Kind::kNode) native_.AddSavedLists(OwnWords(object), out);
  } else if (kind == Kind::kBuffer || kind == Kind::kOpaque) {
    AddOpaqueReferences(object, kind, out);
  } else {
    AddBlockAt(OwnMemory(object, kind), EdgeKind::kOwns, out);
  }
}

void Objects::AddArrayReferences(const Object* object, std::vector<Reference>& out) {
  const Array array(object);
  const Object* base = array.Base();
  if (base != nullptr && MayLeadToBlock(base))
    out.push_back({{Ref::kPython, base}, EdgeKind::kBase, ".base"});
  // A capsule or the like hides what a borrowed buffer belongs to.
  const bool is_explained = base != nullptr && KindOf(base) != Kind::kAtom &&
                            KindOf(base) != Kind::kPlain && KindOf(base) != Kind::kOpaque;
  if (!is_explained)
    AddBlockAt(array.Data(), array.OwnsData() ? EdgeKind::kOwns : EdgeKind::kPointsInto, out);
}

// An extension's fields are unknown, so any word that points at the start of a block counts as a
// reference. Its other pointers are followed one step, to find the mapped file of a reader that
// keeps its state behind a pointer.
void Objects::AddOpaqueReferences(const Object* object, Kind kind, std::vector<Reference>& out) {
  const auto words = std::span(reinterpret_cast<const uint64_t*>(object),
                               std::min(BasicSizeOf(TypeOf(object)) / 8, kMostOpaqueWords))
                         .subspan(size_of::kObject / 8);
  const auto start_of_block = [&](uint64_t word) {
    const tracker::Block* block = LooksLikePointer(word) ? blocks_.HeldBlockAt(word) : nullptr;
    return block != nullptr && block->address == word ? block : nullptr;
  };
  for (const uint64_t word : words) {
    if (const tracker::Block* block = start_of_block(word)) {
      out.push_back(
          {{Ref::kBlock, block}, kind == Kind::kBuffer ? EdgeKind::kOwns : EdgeKind::kPointsInto});
    }
  }
  if (kind == Kind::kBuffer || Is(object, kCollectable)) return;
  if (!followed_.contains(object)) {
    if (++followed_of_type_[TypeOf(object)] > kMostFollowed) return;
  }
  const auto [followed, is_new] = followed_.try_emplace(object);
  for (const uint64_t word : is_new ? words : std::span<const uint64_t>()) {
    for (const uint64_t inner : Words<6>(word)) {
      const Ref storage = Unwrap(inner);
      const tracker::Block* block =
          start_of_block(storage.kind() == Ref::kStorage ? Words<3>(storage.address())[2] : inner);
      if (block == nullptr || block->file == nullptr) continue;
      followed->second.push_back(storage.kind() == Ref::kStorage
                                     ? Reference{{Ref::kPython, inner}}
                                     : Reference{{Ref::kBlock, block}, EdgeKind::kPointsInto});
    }
  }
  std::ranges::copy(followed->second, std::back_inserter(out));
}

bool Objects::IsLiveObject(uint64_t word) {
  // Freed memory begins with zero or with a pointer, and on Windows that may be a low one.
  const auto [count, type] = Words<2>(word);
  if (count == 0 || count > UINT32_MAX || !IsLiveType(type)) return false;
  return !LooksLikePointer(count) || !platform::IsReadable(count);
}

Ref Objects::Unwrap(uint64_t word) {
  if (!LooksLikePointer(word) || !IsLiveObject(word)) return {};
  const auto* object = reinterpret_cast<const Object*>(word);
  const Kind kind = KindOf(object);
  if (kind != Kind::kTensor && kind != Kind::kStorage && kind != Kind::kNode) return {};
  const size_t size = OwnWords(object).size();
  const auto field = [&](size_t index) { return Words<1>(word + (8 * index))[0]; };
  if (kind != Kind::kNode) return native_.Identify(field(field(2) < 0x10000 && size > 3 ? 3 : 2));
  if (size <= 4) return native_.Identify(field(2));
  // A custom function's context ends in its node, which is a weak pointer in older versions.
  const Ref node = native_.Identify(field(size - 1));
  return node.kind() == Ref::kNode ? node : Ref();
}

std::vector<std::string> Objects::SavedNames(const std::string& node) {
  if (saved_names_.empty()) {
    // Each kind of node has a Python type there, with one attribute for each tensor that it saves.
    const auto dict_of = [](const Object* module) {
      return module != nullptr && TypeOf(module) == py.PyModule_Type
                 ? Member(module, offset::kModuleDict)
                 : nullptr;
    };
    const Object* types = dict_of(
        ItemNamed(dict_of(ItemNamed(py.PyImport_GetModuleDict(), "torch._C")), "_functions"));
    saved_names_[""];
    if (types == nullptr) return {};
    ForEachItem(types, [&](const Object* /*name*/, const Object* type) {
      constexpr std::string_view kPrefix = "_raw_saved_";
      if (!Is(type, kTypeFamily)) return;
      ForEachGetter(type, [&](std::string_view name) {
        if (name.starts_with(kPrefix))
          saved_names_[std::string(NameOfType(type))].emplace_back(name.substr(kPrefix.size()));
      });
    });
  }
  const auto found = saved_names_.find(node);
  return found != saved_names_.end() ? found->second : std::vector<std::string>();
}

Range Objects::ViewOf(const Object* object) {
  if (KindOf(object) == Kind::kMemoryView)
    return Range::Of(Field<uint64_t>(object, offset::kMemoryViewData),
                     Field<uint64_t>(object, offset::kMemoryViewLength));
  if (KindOf(object) != Kind::kArray || Array(object).Dtype() == nullptr) return {};
  const Array array(object);
  return Range::Of(array.Data(), array.Elements() * array.ElementSize());
}

uint64_t Objects::ItemsAddressOf(const Object* object) {
  switch (KindOf(object)) {
    case Kind::kList:
      return Field<uint64_t>(object, offset::kListItems);
    case Kind::kDict:
      return Field<uint64_t>(object, offset::kDictKeys);
    case Kind::kSet:
      return Field<uint64_t>(object, offset::kSetTable);
    case Kind::kArray:
      return ViewOf(object).begin;
    default:
      return reinterpret_cast<uint64_t>(object);
  }
}

std::string Objects::NameOf(const Object* object) {
  const Object* type = TypeOf(object);
  const bool is_type = Is(object, kTypeFamily);
  std::string_view name = NameOfType(is_type ? object : type);
  if (KindOf(object) != Kind::kOpaque || name.starts_with("builtins."))
    name = name.substr(name.rfind('.') + 1);
  std::string text(is_type ? "class " : IsOfPytest(type) ? known::kPytestTypes : "");
  text += name.substr(0, 80);
  if (KindOf(object) != Kind::kArray || Array(object).Dtype() == nullptr) return text;
  const Array array(object);
  const bool is_number = std::string_view("fiuc").find(array.Letter()) != std::string_view::npos;
  text += " " + (is_number ? array.Letter() + std::to_string(8 * array.ElementSize()) : "") + "[";
  for (size_t i = 0; i < array.Shape().size(); ++i)
    text += (i > 0 ? ", " : "") + std::to_string(array.Shape()[i]);
  return text + "]";
}

}  // namespace whoholds::hooks::python
