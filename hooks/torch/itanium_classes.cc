// hooks/torch/classes.h, for GCC and Clang.

#include <charconv>
#include <mutex>
#include <string_view>

#include "hooks/torch/classes.h"
#include "platform/modules.h"

namespace whoholds::hooks::torch {
namespace {

constexpr int kMostBases = 8;

// The mangled name in a std::type_info.
std::string NameIn(uint64_t type_info) {
  const uint64_t name = Words<2>(type_info)[1];
  if (!platform::ModuleAt(type_info) || !platform::ModuleAt(name)) return "";
  const auto words = Words<32>(RoundDown(name, 8));
  const std::string_view text =
      std::string_view(reinterpret_cast<const char*>(words.data()), sizeof words).substr(name % 8);
  return std::string(text.substr(0, text.find('\0')));
}

// "N5torch8autograd9generated13TanhBackward0E" gives "TanhBackward0".
std::string LastPart(std::string_view mangled) {
  std::string_view part;
  size_t at = mangled.find_first_of("123456789");
  for (size_t size = 0; at < mangled.size(); at += size) {
    const auto [end, error] =
        std::from_chars(mangled.data() + at, mangled.data() + mangled.size(), size);
    if (error != std::errc{} || size > mangled.size()) break;
    at = end - mangled.data();
    part = mangled.substr(at, size);
  }
  return std::string(part);
}

Class::Kind KindOf(std::string_view mangled) {
  if (mangled == "N3c1019UndefinedTensorImplE") return Class::kUndefinedTensor;
  if (mangled == "N3c1010TensorImplE") return Class::kTensor;
  if (mangled == "N3c1011StorageImplE") return Class::kStorage;
  if (mangled == "N5torch8autograd4NodeE") return Class::kNode;
  if (mangled == "N5torch8autograd12AutogradMetaE") return Class::kAutogradData;
  const bool is_hook =
      mangled.starts_with("N5torch8autograd") && LastPart(mangled).starts_with("PyFunction");
  return is_hook ? Class::kPythonHook : Class::kOther;
}

}  // namespace

Class ClassOfTable(uint64_t vtable) {
  Class found;
  const auto [offset_to_top, own_type] = Words<2>(vtable - 16);
  found.name = LastPart(NameIn(own_type));
  // A type_info for one base has it next; one for several has flags there, and then the first.
  uint64_t type = offset_to_top == 0 ? own_type : 0;
  for (int depth = 0; depth < kMostBases && found.kind == Class::kOther; ++depth) {
    const std::string name = NameIn(type);
    if (name.empty()) break;
    found.kind = KindOf(name);
    const auto words = Words<4>(type);
    const std::string shape = NameIn(Words<1>(words[0] - 8)[0]);
    type = shape.ends_with("__si_class_type_infoE")    ? words[2]
           : shape.ends_with("__vmi_class_type_infoE") ? words[3]
                                                       : 0;
  }
  return found;
}

const size_t kMutexWords = sizeof(std::mutex) / 8;
const size_t kHashMapWords = 7;

}  // namespace whoholds::hooks::torch
