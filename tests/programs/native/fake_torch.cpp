// Stands in for LibTorch: the two functions that the shim hooks, and callers of them in the same
// library. With FAKE_MAIN it is the program that uses that library.

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>

constexpr size_t kSize = 32 << 20;

namespace at {
// Nothing like a real TensorImpl.
struct Impl {
  uint64_t* data;
  uint64_t padding[40];
};
struct Tensor {
  Impl* impl;
};
Tensor Empty();
void Copy(Tensor& to, const Tensor& from);
}  // namespace at

#ifdef FAKE_MAIN

int main() {
  at::Tensor original = at::Empty();
  at::Tensor copy = at::Empty();
  for (uint64_t i = 0; i < kSize / 8; ++i) original.impl->data[i] = i * i * 0x9e3779b97f4a7c15U;
  // The shim gives up on a layout only after many tensors.
  for (int i = 0; i < 300; ++i) at::Copy(original, original);
  at::Copy(copy, original);
  usleep(150'000);
}

#else

namespace c10 {
void* alloc_cpu(size_t size) { return std::aligned_alloc(64, size); }
}  // namespace c10

namespace at {
namespace native {
Tensor& copy_(Tensor& to, const Tensor& from, bool /*non_blocking*/) {
  if (to.impl != from.impl) std::memcpy(to.impl->data, from.impl->data, kSize);
  return to;
}
}  // namespace native

Tensor Empty() { return {new Impl{static_cast<uint64_t*>(c10::alloc_cpu(kSize)), {}}}; }
void Copy(Tensor& to, const Tensor& from) { native::copy_(to, from, false); }
}  // namespace at

#endif
