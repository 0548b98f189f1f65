#include "hooks/native/types.h"

#include <string_view>

#include "hooks/torch/rtti.h"
#include "platform/modules.h"

namespace whoholds::hooks::native {
namespace {

using torch::Words;

constexpr int kMostBases = 12;

// The mangled name in a std::type_info.
std::string NameIn(uint64_t type_info) {
  if (!platform::ModuleAt(type_info)) return "";
  const uint64_t name = Words<2>(type_info)[1];
  if (!platform::ModuleAt(name)) return "";
  const auto words = Words<128>(RoundDown(name, 8));
  std::string_view text(reinterpret_cast<const char*>(words.data()), sizeof words);
  text.remove_prefix(name % 8);
  if (text.starts_with('*')) text.remove_prefix(1);  // A type with internal linkage.
  return std::string(text.substr(0, text.find('\0')));
}

// Which class of the ABI's describes the type.
std::string ShapeOf(uint64_t type_info) { return NameIn(Words<1>(Words<1>(type_info)[0] - 8)[0]); }

void LearnFromBase(std::string_view name, Type& type) {
  type.is_tensor |= name == "N3c1010TensorImplE";
  type.is_storage |= name == "N3c1011StorageImplE";
  if (name == "N3c1020intrusive_ptr_targetE") type.counts = Type::kInts;
  const bool has_longs = name == "NSt3__119__shared_weak_countE";
  if (has_longs || name.starts_with("St16_Sp_counted_base") ||
      name == "N5boost6detail15sp_counted_baseE") {
    type.counts = has_longs ? Type::kLongs : Type::kInts;
    type.is_control_block = true;
    type.is_in_place = type.mangled.starts_with("St23_Sp_counted_ptr_inplace") ||
                       type.mangled.starts_with("NSt3__120__shared_ptr_emplace");
  }
}

}  // namespace

const Type& Types::Of(uint64_t first_word) {
  if (!torch::LooksLikePointer(first_word) || !platform::ModuleAt(first_word)) return none_;
  const auto [entry, is_new] = by_vtable_.try_emplace(first_word);
  Type& type = entry->second;
  if (!is_new) return type;
  auto [offset_to_top, info] = Words<2>(first_word - 16);
  if (offset_to_top != 0 || !ShapeOf(info).ends_with("class_type_infoE")) return type;
  type.mangled = NameIn(info);
  type.vtable = first_word;
  // A type_info for one base has it next. One for several has flags there, then the first base and
  // its offset.
  for (int depth = 0; depth < kMostBases && info != 0; ++depth) {
    LearnFromBase(NameIn(info), type);
    const auto words = Words<5>(info);
    const std::string shape = ShapeOf(info);
    info = shape.ends_with("__si_class_type_infoE")                          ? words[2]
           : shape.ends_with("__vmi_class_type_infoE") && words[4] >> 8 == 0 ? words[3]
                                                                             : 0;
  }
  return type;
}

}  // namespace whoholds::hooks::native
