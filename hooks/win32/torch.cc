// LibTorch's storages and copies, by the names that MSVC gives them. There `this` comes before the
// address of a result.

#include "hooks/win32/torch.h"

#include "hooks/hook.h"
#include "hooks/torch/events.h"
#include "hooks/torch/self_check.h"
#include "hooks/win32/detour.h"
#include "platform/windows/module_table.h"

namespace whoholds::hooks {
namespace win32 {
namespace {

using torch::Device;
using torch::Handle;

void* AllocateStorage(Original<void*(size_t)> real, size_t size) {
  if (!IsLarge(size)) return real(size);
  outer_allocator.size = size;
  void* block = real(size);
  outer_allocator.size = 0;
  if (block != nullptr)
    Observe(
        [&](Tracker& t) { t.OnAllocate(Range::At(block, size), recording::Allocator::kTorch); });
  return block;
}

void FreeStorage(Original<void(void*)> real, void* block) {
  if (MayBeFollowed(block)) Observe([&](Tracker& t) { t.OnFree(AddressOf(block)); });
  real(block);
}

void ReportUsage(Original<void(void*, int64_t, size_t, size_t, Device)> real, void* block,
                 int64_t change, size_t allocated, size_t reserved, Device device) {
  torch::OnUsage(block, change, allocated, reserved, device);
  real(block, change, allocated, reserved, device);
}

void ReportRefusal(Original<void(int64_t, size_t, size_t, Device)> real, int64_t size,
                   size_t allocated, size_t reserved, Device device) {
  torch::OnRefusal(size, allocated, reserved, device);
  real(size, allocated, reserved, device);
}

Handle* CopyTensor(Original<Handle*(Handle*, const Handle*, bool)> real, Handle* destination,
                   const Handle* source, bool non_blocking) {
  Handle* result = real(destination, source, non_blocking);
  torch::AfterCopy(*destination, *source);
  return result;
}

void* Unpack(Original<void*(const Handle*, void*, void*)> real, const Handle* saved, void* result,
             void* node) {
  torch::OnUnpack(*saved);
  return real(saved, result, node);
}

template <typename... Words>
void* Backward(Original<void*(Words...)> real, Words... words) {
  Observe([](Tracker& t) { t.OnBackward(); });
  void* result = real(words...);
  Observe([](Tracker& t) { t.AfterBackward(); });
  return result;
}

// Newer versions have one more argument.
void* Execute(Original<void*(void*, void*, void*, void*, bool, bool, bool, void*)> real,
              void* engine, void* result, void* roots, void* inputs, bool keep, bool create,
              bool accumulate, void* outputs) {
  return Backward(real, engine, result, roots, inputs, keep, create, accumulate, outputs);
}

void* NewerExecute(Original<void*(void*, void*, void*, void*, bool, bool, bool, void*, bool)> real,
                   void* engine, void* result, void* roots, void* inputs, bool keep, bool create,
                   bool accumulate, void* outputs, bool more) {
  return Backward(real, engine, result, roots, inputs, keep, create, accumulate, outputs, more);
}

enum Function : size_t {
  kFree,
  kAllocate,
  kUsage,
  kRefusal,
  kCopy,
  kUnpackShared,
  kUnpackIntrusive
};

// clang-format off
constexpr std::array kDetours = {
    Hook{"?free_cpu@c10@@YAXPEAX@Z", Reach::kAll, kRoutesOf<FreeStorage>},
    Hook{"?alloc_cpu@c10@@YAPEAX_K@Z", Reach::kAll, kRoutesOf<AllocateStorage>},
    Hook{"?reportMemoryUsageToProfiler@c10@@YAXPEAX_J_K2UDevice@1@@Z", Reach::kAll, kRoutesOf<ReportUsage>},
    Hook{"?reportOutOfMemoryToProfiler@c10@@YAX_J_K1UDevice@1@@Z", Reach::kAll, kRoutesOf<ReportRefusal>},
    Hook{"?copy_@native@at@@YAAEAVTensor@2@AEAV32@AEBV32@_N@Z", Reach::kAll, kRoutesOf<CopyTensor>},
    Hook{"?unpack@SavedVariable@autograd@torch@@QEBA?AVTensor@at@@V?$shared_ptr@UNode@autograd@torch@@@std@@@Z", Reach::kAll, kRoutesOf<Unpack>},
    Hook{"?unpack@SavedVariable@autograd@torch@@QEBA?AVTensor@at@@V?$intrusive_ptr@UNode@autograd@torch@@U?$intrusive_target_default_null_type@UNode@autograd@torch@@@detail@c10@@@c10@@@Z", Reach::kAll, kRoutesOf<Unpack>},
};

// Python's engine calls this one from another library, and only Python's graphs are judged.
constexpr std::array kImports = {
    Hook{"?execute@Engine@autograd@torch@@UEAA?AV?$vector@VTensor@at@@V?$allocator@VTensor@at@@@std@@@std@@AEBV?$vector@UEdge@autograd@torch@@V?$allocator@UEdge@autograd@torch@@@std@@@5@AEBV45@_N220@Z", Reach::kProgram, kRoutesOf<Execute>},
    Hook{"?execute@Engine@autograd@torch@@UEAA?AV?$vector@VTensor@at@@V?$allocator@VTensor@at@@@std@@@std@@AEBV?$vector@UEdge@autograd@torch@@V?$allocator@UEdge@autograd@torch@@@std@@@5@AEBV45@_N2202@Z", Reach::kProgram, kRoutesOf<NewerExecute>},
};
// clang-format on

// They stay in place when watching stops.
constinit std::array<std::atomic<void*>, kDetours.size()> detoured{};

bool IsDetoured(const platform::Module& module, Function function) {
  return module.range.Contains(AddressOf(detoured[function]));
}

}  // namespace

std::span<const Hook> TorchHooks() { return kImports; }

void DetourTorch(const platform::Module& module, bool is_fresh) {
  for (size_t i = 0; i < kDetours.size(); ++i) {
    void* function = platform::FindExport(module, kDetours[i].symbol.data());
    // A block whose end would go unseen must not be seen to come.
    if (function == nullptr || detoured[i] != nullptr ||
        (i == kAllocate && !IsDetoured(module, kFree)))
      continue;
    if (Detour(function, kDetours[i].routes, is_fresh)) detoured[i] = function;
  }
  // No stack may ever pass through a library whose hooks are missing.
  if (platform::IsNamed(module, "c10.dll") || platform::IsNamed(module, "torch_cpu.dll"))
    Observe([&](Tracker& t) { torch::NoticeModule(t, module); });
}

void ForgetTorch(const platform::Module& module) {
  for (std::atomic<void*>& function : detoured) {
    if (module.range.Contains(AddressOf(function))) function = nullptr;
  }
}

}  // namespace win32

void torch::NoticeModule(tracker::Tracker& tracker, const platform::Module& module) {
  using namespace win32;  // NOLINT(google-build-using-namespace)
  const auto check = [&](const char* library, Function function, const char* name) {
    if (!platform::IsNamed(module, library) &&
        platform::FindExport(module, kDetours[function].symbol.data()) == nullptr) {
      return;
    }
    if (IsDetoured(module, function)) return ReportSuccess(tracker);
    ReportProblem(tracker, std::string(name) + " is missing from " + library +
                               ", or begins with code that cannot be moved safely");
  };
  check("c10.dll", kAllocate, "c10::alloc_cpu");
  check("c10.dll", kUsage, "c10::reportMemoryUsageToProfiler");
  check("torch_cpu.dll", kCopy, "at::native::copy_");
  const bool sees_backward = std::ranges::any_of(kImports, [&](const Hook& hook) {
    return platform::FindExport(module, hook.symbol.data()) != nullptr;
  });
  if (sees_backward && IsDetoured(module, kUnpackShared)) SetNodePointerKind(NodePointer::kShared);
  if (sees_backward && IsDetoured(module, kUnpackIntrusive))
    SetNodePointerKind(NodePointer::kIntrusive);
}

}  // namespace whoholds::hooks
