// Tensors in cycles of c10::intrusive_ptr and shared_ptr, for --native-holders. Marked as in
// native_holders.cpp. With an argument, every fault is mended.

#include <c10/core/CPUAllocator.h>
#include <c10/core/StorageImpl.h>
#include <unistd.h>

#include <cstring>
#include <memory>

using Storage = c10::intrusive_ptr<c10::StorageImpl>;

struct Layer : c10::intrusive_ptr_target {
  Storage weights;
  c10::intrusive_ptr<Layer> peer;
};

struct Session {
  Storage cache;
  std::shared_ptr<Session> self;
};

#define STORAGE(mebibytes)                                                                      \
  c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), (mebibytes) << 20, \
                                        c10::GetCPUAllocator(), true)

void* volatile last_data;

int main(int argc, char** /*argv*/) {
  const bool mended = argc > 1;
  auto first = c10::make_intrusive<Layer>();
  first->peer = c10::make_intrusive<Layer>();
  if (!mended) first->peer->peer = first;
  first->weights = STORAGE(12);  // cycle 12

  auto session = std::make_shared<Session>();
  if (!mended) session->self = session;
  session->cache = STORAGE(20);  // cycle 20
  // A plain pointer to the data owns nothing.
  last_data = session->cache->mutable_data();

  Storage dropped = STORAGE(9);  // leak 9
  if (!mended) static_cast<void>(dropped.release());
}
