// What the driver has handed out, and the tensors that torch has placed in it.
//
// Another thread may be given an address before the call that freed it has returned. So a call that
// frees takes a ticket first, and on success frees only what is older than its ticket.
#pragma once

#include <memory>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tracker/blocks/block.h"
#include "tracker/device/device_meter.h"

namespace whoholds::tracker {

class GraphLog;
struct Core;

enum class Ticket : uint64_t {};

class DeviceLedger {
 public:
  using Pool = recording::Pool;

  struct Request {
    DeviceKind kind = DeviceKind::kPlain;
    int device = 0;
    uint64_t size = 0;
    uint64_t context = 0;  // That it ends with; zero if it outlives any.
  };

  DeviceLedger(Core& core, DeviceMeter& meter, GraphLog& graphs)
      : core_(core), meter_(meter), graphs_(graphs) {}

  void OnAllocate(uint64_t address, const Request& request);
  void OnRefused(const Request& request, recording::Room room);
  // These compare the copies that are about to lose a side. An empty range stands for the one
  // allocation that starts there.
  Ticket BeforeFree(Range addresses);
  Ticket BeforeContextEnds(uint64_t context);
  Ticket Now() const { return Ticket{serial_}; }
  void OnFree(Range addresses, Ticket ticket);
  void OnContextEnded(uint64_t context, Ticket ticket);

  // Virtual memory counts from its creation until neither a handle nor a mapping is left.
  void OnCreate(uint64_t handle, const Request& request);
  void OnRetain(uint64_t handle, uint64_t address);
  void OnRelease(uint64_t handle, Ticket ticket);
  void OnMap(Range addresses, uint64_t handle);

  // device_tensors.cc has the rest.

  // Whether the driver's own pool serves as torch's cache on that device.
  bool IsPoolTorchs(int device) const { return torchs_pools_.contains(device); }
  void OnPoolReserved(int device, uint64_t reserved);
  // `is_plugged` if it comes from an allocator that has taken the place of torch's.
  void OnTensor(Range addresses, int device, bool is_plugged = false);
  void OnTensorFreed(uint64_t address);
  // What torch's allocator says of itself after each of those two, and when it refuses. It fills in
  // what no hook saw.
  void OnTorchTotals(int device, uint64_t allocated, uint64_t reserved);
  void OnUsedByBackward(const Block& block);

  // What the figures and the piece log know of a tensor, whether or not it has a block.
  struct Entries {
    DeviceSiteRecord* site = nullptr;
    uint32_t piece = 0;
  };
  Entries AddEntries(const recording::PieceRecord& tensor);
  void RemoveEntries(Range addresses, Entries entries);
  // The pool, if a new tensor at those addresses needs nothing but its entries, and those need no
  // system call.
  std::optional<Pool> PlainPoolAt(Range addresses, int device);

  // Torch's pinned cache tells nobody of its tensors. One shows when it takes part in a copy, and
  // has gone back when its storage object, a small block of the host's, is freed.
  void OnPinnedTensor(uint64_t address, uint64_t storage, bool is_destination);
  void OnStorageFreed(uint64_t storage);

  // For every device block, whatever removes it.
  void OnBlockRemoved(const Block& block);

 private:
  struct Allocation {
    Request request;
    uint64_t serial = 0;
    Owner owner = Owner::kProgram;
    StackId stack{};
    DeviceSiteRecord* site = nullptr;
    uint64_t handles = 0;
    uint64_t spans = 0;
  };

  // Addresses at which an allocation shows.
  struct Span {
    Range range;
    uint64_t serial = 0;
    std::shared_ptr<Allocation> allocation;
    BlockId block{};
    uint64_t opens = 1;  // Imported memory is opened and closed by count.
    uint64_t in_tensors = 0;
    Pool pool = Pool::kNone;  // These two are of a segment of torch's on a GPU.
    uint32_t piece = 0;
    uint64_t storage = 0;  // These two are of a buffer in its pinned cache.
    bool was_returned = false;

    uint64_t SplitUp() const { return in_tensors > 0 ? range.size() - in_tensors : 0; }
  };

  using Spans = absl::btree_map<uint64_t, Span>;  // By the end of the range.

  // The first that ends after the address.
  Spans::iterator SpanFrom(uint64_t address);
  Span* SpanAt(uint64_t address);
  // The keys of the spans that a free of these addresses ends.
  std::vector<uint64_t> SpansIn(Range addresses) const;
  std::vector<uint64_t> SpansOf(uint64_t context) const;
  Ticket Prepare(const std::vector<uint64_t>& keys);

  Owner OwnerOf(StackId stack, DeviceKind kind);
  std::shared_ptr<Allocation> Begin(const Request& request);
  void EndIfUnused(Allocation& allocation);
  void AddSpan(Range addresses, std::shared_ptr<Allocation> allocation);
  void RemoveSpan(uint64_t key);
  void SetPinned(Range addresses, bool pinned);
  static Block BlockOf(Range addresses, StackId stack, int device, Allocator allocator);
  static recording::PieceRecord PieceOf(const Block& block, Pool pool);

  void GiveToTorch(Allocation& segment);
  void BeginSegment(Span& span, Pool pool);
  // Torch's tensors at those addresses lose their memory, or get it back.
  void SetMapped(Range addresses, bool is_mapped);
  // Returns how many of the bytes lie in segments.
  uint64_t Occupy(Range addresses, int device, bool taken);
  void OnUnknownFreed(uint64_t address);
  void ForgetStorage(Span& span);

  Core& core_;
  DeviceMeter& meter_;
  GraphLog& graphs_;
  Spans spans_;
  std::optional<Spans::iterator> last_span_;  // That was looked for, until they change.
  absl::flat_hash_map<uint64_t, std::shared_ptr<Allocation>> by_handle_;
  absl::flat_hash_map<StackId, Owner> owners_;
  absl::flat_hash_map<uint64_t, uint64_t> pinned_by_storage_;
  absl::flat_hash_set<int> torchs_pools_;
  absl::flat_hash_set<int> partly_seen_;  // The devices that have had a tensor in no known segment.
  std::optional<bool> torch_lacks_cache_;
  uint64_t serial_ = 0;
};

}  // namespace whoholds::tracker
