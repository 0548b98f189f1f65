// The fake's memory: plain, pooled, virtual, pinned, arrays and imports.

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "driver.h"

struct CUmemPoolHandle_st {
  int device = 0;
  bool keeps = false;  // Without a release threshold, it gives back at once.
  size_t used = 0;
  size_t reserved = 0;
};

namespace {

constexpr size_t kArena = size_t{256} << 30;
constexpr size_t kGranule = size_t{2} << 20;
constexpr int kNoDevice = -1;

struct Physical {
  size_t size = 0;
  int device = 0;
  int users = 1;  // Handles and mappings.
};

struct Live {
  size_t size = 0;
  CUcontext owner = nullptr;
  int device = kNoDevice;
  Physical* physical = nullptr;
  int opens = 1;
  CUmemoryPool pool = nullptr;
};

auto& reserved = *new std::map<CUdeviceptr, size_t>;
auto& live = *new std::map<CUdeviceptr, Live>;
auto& pinned = *new std::map<char*, Live>;
auto& imports = *new std::map<CUdeviceptr, CUdeviceptr>;
size_t used[kDevices];
CUmemPoolHandle_st default_pools[kDevices] = {{0}, {1}};

size_t Setting(const char* name, int mib) {
  const char* text = std::getenv(name);
  return size_t(text != nullptr ? std::atoi(text) : mib) << 20;
}

size_t Capacity() { return Setting("FAKE_CAPACITY_MIB", 4096); }

// The real driver reserves its addresses like this too.
CUdeviceptr Arena() {
  static void* start = mmap(nullptr, kArena, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return (reinterpret_cast<CUdeviceptr>(start) + kGranule - 1) / kGranule * kGranule;
}

// For the fake of NVML, which lives in another process.
bool Charge(int device, int64_t change) {
  if (device == kNoDevice) return true;
  // The real driver does not give out the last of what it calls free.
  if (change > 0 && used[device] + change + Setting("FAKE_KEPT_BACK_MIB", 0) > Capacity())
    return false;
  used[device] += change;
  if (const char* folder = std::getenv("FAKE_STATE")) {
    const std::string path = std::string(folder) + "/" + std::to_string(getpid());
    FILE* file = std::fopen((path + "~").c_str(), "w");
    std::fprintf(file, "%zu %zu", used[0], used[1]);
    std::fclose(file);
    std::rename((path + "~").c_str(), path.c_str());
  }
  return true;
}

int DeviceAt(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN)
    return location.localized.deviceId;
  return location.type == CU_MEM_LOCATION_TYPE_DEVICE ? location.id : kNoDevice;
}

CUresult Plain(CUdeviceptr* address, size_t size) {
  if (current_context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (const CUresult error = CheckUnsafe()) return error;
  return Allocate(address, size, current_context, current_context->device);
}

bool Resize(CUmemoryPool pool, size_t least) {
  constexpr size_t kStep = size_t{32} << 20;
  const size_t size = pool->keeps ? (least + kStep - 1) / kStep * kStep : least;
  return Charge(pool->device, size - pool->reserved) && (pool->reserved = size, true);
}

CUresult FromPool(CUdeviceptr* address, size_t size, CUmemoryPool pool) {
  if (size == 0) return kInvalid;
  if (!Resize(pool, std::max(pool->reserved, pool->used + size))) return CUDA_ERROR_OUT_OF_MEMORY;
  pool->used += size;
  live[*address = Reserve(size)] = {.size = size, .pool = pool};
  return kOk;
}

CUresult Pooled(CUdeviceptr* address, size_t size, CUmemoryPool pool, CUstream stream) {
  if (!IsCapturing(stream)) return FromPool(address, size, pool);
  *address = Reserve(size);
  return Submit(stream, {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .address = *address, .size = size});
}

CUresult Pin(void** address, size_t size) {
  if (const CUresult error = CheckUnsafe()) return error;
  *address =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  pinned[static_cast<char*>(*address)] = {.size = size, .owner = current_context};
  return kOk;
}

CUresult Register(void* address, size_t size) {
  const Live range{.size = size, .owner = current_context, .opens = 0};
  return pinned.emplace(static_cast<char*>(address), range).second ? kOk : kInvalid;
}

CUresult Unpin(void* address, bool was_allocated) {
  const auto found = pinned.find(static_cast<char*>(address));
  if (found == pinned.end() || (found->second.opens == 1) != was_allocated) return kInvalid;
  if (was_allocated) munmap(address, found->second.size);
  pinned.erase(found);
  return kOk;
}

CUresult Release(Physical* physical) {
  if (--physical->users > 0) return kOk;
  Charge(physical->device, -physical->size);
  delete physical;
  return kOk;
}

template <typename Handle>
CUresult MakeArray(Handle* handle, const CUDA_ARRAY3D_DESCRIPTOR& shape, size_t factor = 1) {
  const size_t channel = shape.Format == CU_AD_FORMAT_FLOAT  ? 4
                         : shape.Format == CU_AD_FORMAT_HALF ? 2
                                                             : 1;
  CUarray_st array{0, channel * shape.NumChannels, channel * shape.NumChannels * shape.Width,
                   shape.Height};
  const size_t size =
      array.pitch * std::max<size_t>(shape.Height, 1) * std::max<size_t>(shape.Depth, 1);
  const CUresult error = Plain(&array.bytes, size * factor);
  if (error == kOk) *handle = reinterpret_cast<Handle>(new CUarray_st(array));
  return error;
}

CUresult DestroyArray(void* handle) {
  const std::unique_ptr<CUarray_st> array(static_cast<CUarray_st*>(handle));
  return Free(array->bytes);
}

// A handle holds a number of its own, and the size.
CUresult Open(CUdeviceptr* address, const void* handle) {
  uint64_t words[2];
  std::memcpy(words, handle, sizeof words);
  if (const auto open = live.find(imports[words[0]]);
      open != live.end() && open->second.device == kNoDevice) {
    return *address = open->first, ++open->second.opens, kOk;
  }
  const CUresult error = Allocate(address, words[1], current_context, kNoDevice);
  imports[words[0]] = *address;
  return error;
}

}  // namespace

char* Bytes(CUdeviceptr address) {
  static char* shadow =
      reinterpret_cast<char*>(syscall(SYS_mmap, 0, kArena, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  return address - Arena() < kArena - kGranule ? shadow + (address - Arena())
                                               : reinterpret_cast<char*>(address);
}

bool IsLive(CUdeviceptr address, size_t size) {
  if (address - Arena() >= kArena - kGranule) return true;
  for (const CUdeviceptr end = address + size; address < end;) {
    auto found = live.upper_bound(address);
    if (found == live.begin() || address >= (--found)->first + found->second.size) return false;
    address = found->first + found->second.size;
  }
  return true;
}

bool IsPinned(const void* address) {
  auto found = pinned.upper_bound(const_cast<char*>(static_cast<const char*>(address)));
  if (found == pinned.begin()) return false;
  --found;
  return address < found->first + found->second.size;
}

// The lowest gap, so that addresses come back at once.
CUdeviceptr Reserve(size_t size) {
  const size_t alignment = size >= kGranule ? kGranule : 512;
  CUdeviceptr at = Arena();
  for (const auto& [start, length] : reserved) {
    if (at + size <= start) break;
    at = std::max(at, (start + length + alignment - 1) / alignment * alignment);
  }
  reserved[at] = size;
  return at;
}

// A graph keeps its address when the memory is freed.
void Commit(CUdeviceptr address, size_t size) {
  if (live.emplace(address, Live{.size = size, .device = 0, .opens = 0}).second) Charge(0, size);
}

CUresult Allocate(CUdeviceptr* address, size_t size, CUcontext owner, int device) {
  if (size == 0) return kInvalid;
  if (!Charge(device, size)) return CUDA_ERROR_OUT_OF_MEMORY;
  live[*address = Reserve(size)] = {size, owner, device};
  return kOk;
}

CUresult Free(CUdeviceptr address) {
  const auto found = live.find(address);
  if (found == live.end() || found->second.physical != nullptr) return kInvalid;
  if (--found->second.opens > 0) return kOk;
  Charge(found->second.device, -found->second.size);
  if (CUmemoryPool pool = found->second.pool) {
    pool->used -= found->second.size;
    if (!pool->keeps) Resize(pool, pool->used);
  }
  if (found->second.opens == 0) reserved.erase(address);
  live.erase(found);
  return kOk;
}

void FreeAllOf(CUcontext context) {
  for (const auto& [address, block] : std::map(live)) {
    while (block.owner == context && Free(address) == kOk) continue;
  }
  for (const auto& [address, block] : std::map(pinned)) {
    if (block.owner == context) Unpin(address, block.opens == 1);
  }
}

API(cuMemGetInfo_v2,
    { return *p.free = (*p.total = Capacity()) - used[current_context->device], kOk; })
API(cuMemAlloc_v2, { return Plain(p.dptr, p.bytesize); })
API(cuMemAllocManaged, { return Plain(p.dptr, p.bytesize); })
API(cuMemAllocPitch_v2,
    { return Plain(p.dptr, (*p.pPitch = (p.WidthInBytes + 511) / 512 * 512) * p.Height); })
API(cuMemFree_v2, { return p.dptr == 0 ? kOk : CheckUnsafe() ? CheckUnsafe() : Free(p.dptr); })
API(cuMemGetAddressRange_v2, {
  if (!IsLive(p.dptr, 1)) return CUDA_ERROR_NOT_FOUND;
  const auto& [address, block] = *std::prev(live.upper_bound(p.dptr));
  return *p.pbase = address, *p.psize = block.size, kOk;
})
API(cuPointerGetAttribute, {
  const bool is_device = Bytes(p.ptr) != reinterpret_cast<char*>(p.ptr);
  if (!is_device && !IsPinned(Bytes(p.ptr))) return kInvalid;
  return *static_cast<unsigned*>(p.data) = is_device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST,
         kOk;
})

API(cuMemPoolCreate,
    { return *p.pool = new CUmemPoolHandle_st{DeviceAt(p.poolProps->location)}, kOk; })
API(cuDeviceGetDefaultMemPool, { return *p.pool_out = &default_pools[p.dev], kOk; })
API(cuDeviceGetMemPool, { return *p.pool = &default_pools[p.dev], kOk; })
API(cuMemGetDefaultMemPool, { return *p.pool_out = &default_pools[p.location->id], kOk; })
API(cuMemGetMemPool, { return *p.pool = &default_pools[p.location->id], kOk; })
API(cuMemPoolSetAttribute,
    { return p.pool->keeps |= p.attr == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, kOk; })
API(cuMemPoolGetAttribute, {
  const bool is_reserved =
      p.attr == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT || p.attr == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
  return *static_cast<cuuint64_t*>(p.value) = is_reserved ? p.pool->reserved : p.pool->used, kOk;
})
API(cuMemPoolTrimTo, { return Resize(p.pool, p.pool->used), kOk; })
ASYNC(cuMemAllocAsync, {
  return Pooled(p.dptr, p.bytesize, &default_pools[ContextOf(p.hStream)->device], p.hStream);
})
ASYNC(cuMemAllocFromPoolAsync, { return Pooled(p.dptr, p.bytesize, p.pool, p.hStream); })
ASYNC(cuMemFreeAsync,
      { return Submit(p.hStream, {.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .address = p.dptr}); })

API(cuMemGetAllocationGranularity, { return *p.granularity = kGranule, kOk; })
API(cuMemAddressReserve, { return *p.ptr = Reserve(p.size), kOk; })
API(cuMemAddressFree, { return reserved.erase(p.ptr) == 1 ? kOk : kInvalid; })
API(cuMemSetAccess, { return IsLive(p.ptr, p.size) ? kOk : kInvalid; })
API(cuMemCreate, {
  const int device = DeviceAt(p.prop->location);
  if (p.size % kGranule != 0) return kInvalid;
  if (p.prop->requestedHandleTypes == CU_MEM_HANDLE_TYPE_FABRIC) return CUDA_ERROR_NOT_PERMITTED;
  if (!Charge(device, p.size)) return CUDA_ERROR_OUT_OF_MEMORY;
  return *p.handle = reinterpret_cast<uint64_t>(new Physical{p.size, device}), kOk;
})
API(cuMemImportFromShareableHandle,
    { return *p.handle = reinterpret_cast<uint64_t>(new Physical{0, kNoDevice}), kOk; })
API(cuMemRelease, { return Release(reinterpret_cast<Physical*>(p.handle)); })
API(cuMemMap, {
  if (IsLive(p.ptr, 1)) return kInvalid;
  live[p.ptr] = {.size = p.size, .physical = reinterpret_cast<Physical*>(p.handle)};
  return ++live[p.ptr].physical->users, kOk;
})
API(cuMemUnmap, {
  if (!live.contains(p.ptr) || !IsLive(p.ptr, p.size)) return kInvalid;
  for (auto it = live.find(p.ptr); it != live.end() && it->first < p.ptr + p.size;
       it = live.erase(it)) {
    Release(it->second.physical);
  }
  return kOk;
})
API(cuMemRetainAllocationHandle, {
  const auto address = reinterpret_cast<CUdeviceptr>(p.addr);
  if (!IsLive(address, 1)) return kInvalid;
  Physical* physical = std::prev(live.upper_bound(address))->second.physical;
  return ++physical->users, *p.handle = reinterpret_cast<uint64_t>(physical), kOk;
})

API(cuMemAllocHost_v2, { return Pin(p.pp, p.bytesize); })
API(cuMemHostAlloc, { return Pin(p.pp, p.bytesize); })
API(cuMemFreeHost, { return Unpin(p.p, true); })
API(cuMemHostRegister, { return Register(p.p, p.bytesize); })
API(cuMemHostRegister_v2, { return Register(p.p, p.bytesize); })
API(cuMemHostUnregister, { return Unpin(p.p, false); })

API(cuArrayCreate_v2, {
  const CUDA_ARRAY_DESCRIPTOR& shape = *p.pAllocateArray;
  return MakeArray(p.pHandle, {shape.Width, shape.Height, 0, shape.Format, shape.NumChannels});
})
API(cuArray3DCreate_v2, { return MakeArray(p.pHandle, *p.pAllocateArray); })
API(cuMipmappedArrayCreate, { return MakeArray(p.pHandle, *p.pMipmappedArrayDesc, 2); })
API(cuArrayDestroy, { return DestroyArray(p.hArray); })
API(cuMipmappedArrayDestroy, { return DestroyArray(p.hMipmappedArray); })

API(cuIpcGetMemHandle, {
  static uint64_t exports = 0;
  const uint64_t words[] = {++exports, live.at(p.dptr).size};
  return std::memcpy(p.pHandle, words, sizeof words), kOk;
})
API(cuIpcOpenMemHandle, { return p.Flags == 1 ? Open(p.pdptr, &p.handle) : kInvalid; })
API(cuIpcOpenMemHandle_v2, { return p.Flags == 1 ? Open(p.pdptr, &p.handle) : kInvalid; })
API(cuIpcCloseMemHandle, { return Free(p.dptr); })
API(cuMemPoolImportPointer, { return Open(p.ptr_out, p.shareData); })
API(cuExternalMemoryGetMappedBuffer,
    { return Allocate(p.devPtr, p.bufferDesc->size, current_context, kNoDevice); })
