// The fake's copies and fills, each of which comes down to one node.

#include <algorithm>
#include <cstring>

#include "driver.h"

namespace {

struct Side {
  Side(CUdeviceptr address) : device(address) {}
  Side(const void* address) : device(reinterpret_cast<CUdeviceptr>(address)) {}
  Side(CUarray array, size_t offset) : type(CU_MEMORYTYPE_ARRAY), array(array), x(offset) {}

  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;
  CUdeviceptr device = 0;
  CUarray array = nullptr;
  size_t x = 0, y = 0, z = 0, pitch = 0, height = 0;
};

CUresult Box(Side to, Side from, size_t width, size_t height, size_t depth, CUstream stream) {
  const CUDA_MEMCPY3D copy{from.x,      from.y,      from.z,     0,        from.type,
                           nullptr,     from.device, from.array, nullptr,  from.pitch,
                           from.height, to.x,        to.y,       to.z,     0,
                           to.type,     nullptr,     to.device,  to.array, nullptr,
                           to.pitch,    to.height,   width,      height,   depth};
  return Submit(stream, {.type = CU_GRAPH_NODE_TYPE_MEMCPY, .copy = copy});
}

CUresult Line(Side to, Side from, size_t size, CUstream stream = nullptr) {
  return Box(to, from, size, 1, 1, stream);
}

template <typename Copy>
CUresult Described(const Copy& copy, CUstream stream = nullptr) {
  Side to = copy.dstMemoryType == CU_MEMORYTYPE_ARRAY  ? Side(copy.dstArray, 0)
            : copy.dstMemoryType == CU_MEMORYTYPE_HOST ? Side(copy.dstHost)
                                                       : Side(copy.dstDevice);
  Side from = copy.srcMemoryType == CU_MEMORYTYPE_ARRAY  ? Side(copy.srcArray, 0)
              : copy.srcMemoryType == CU_MEMORYTYPE_HOST ? Side(copy.srcHost)
                                                         : Side(copy.srcDevice);
  std::tie(to.x, to.y, to.pitch) = std::tie(copy.dstXInBytes, copy.dstY, copy.dstPitch);
  std::tie(from.x, from.y, from.pitch) = std::tie(copy.srcXInBytes, copy.srcY, copy.srcPitch);
  if constexpr (requires { copy.Depth; }) {
    std::tie(to.z, to.height, from.z, from.height) =
        std::tie(copy.dstZ, copy.dstHeight, copy.srcZ, copy.srcHeight);
    return Box(to, from, copy.WidthInBytes, copy.Height, copy.Depth, stream);
  }
  return Box(to, from, copy.WidthInBytes, copy.Height, 1, stream);
}

CUresult Batch(const auto& p) {
  for (size_t i = 0; i < p.count; ++i) {
    if (const CUresult error = Line(p.dsts[i], p.srcs[i], p.sizes[i], p.hStream)) return error;
  }
  return kOk;
}

CUresult Batch3d(const CUDA_MEMCPY3D_BATCH_OP* copies, size_t count, CUstream stream) {
  for (const CUDA_MEMCPY3D_BATCH_OP* copy = copies; copy != copies + count; ++copy) {
    const auto side = [&](const CUmemcpy3DOperand& operand) {
      Side side(operand.op.ptr.ptr);
      side.pitch = std::max(operand.op.ptr.rowLength, copy->extent.width);
      side.height = std::max(operand.op.ptr.layerHeight, copy->extent.height);
      return side;
    };
    const auto [width, height, depth] = copy->extent;
    if (const CUresult error = Box(side(copy->dst), side(copy->src), width, height, depth, stream))
      return error;
  }
  return kOk;
}

template <typename Value>
CUresult Fill(CUdeviceptr to, size_t pitch, Value value, size_t width, size_t height,
              CUstream stream = nullptr) {
  return Submit(stream, {.type = CU_GRAPH_NODE_TYPE_MEMSET,
                         .fill = {to, pitch, value, sizeof value, width, height}});
}

}  // namespace

CUresult RunCopy(const CUDA_MEMCPY3D& c) {
  for (size_t z = 0; z < c.Depth; ++z) {
    for (size_t y = 0; y < c.Height; ++y) {
      const CUdeviceptr to =
          c.dstXInBytes +
          (c.dstArray ? c.dstArray->bytes +
                            ((c.dstZ + z) * c.dstArray->height + c.dstY + y) * c.dstArray->pitch
                      : c.dstDevice + ((c.dstZ + z) * c.dstHeight + c.dstY + y) * c.dstPitch);
      const CUdeviceptr from =
          c.srcXInBytes +
          (c.srcArray ? c.srcArray->bytes +
                            ((c.srcZ + z) * c.srcArray->height + c.srcY + y) * c.srcArray->pitch
                      : c.srcDevice + ((c.srcZ + z) * c.srcHeight + c.srcY + y) * c.srcPitch);
      if (!IsLive(to, c.WidthInBytes) || !IsLive(from, c.WidthInBytes)) return kInvalid;
      std::memmove(Bytes(to), Bytes(from), c.WidthInBytes);
    }
  }
  return kOk;
}

CUresult RunFill(const CUDA_MEMSET_NODE_PARAMS& fill) {
  const size_t size = fill.width * fill.elementSize;
  for (size_t y = 0; y < fill.height && size > 0; ++y) {
    if (!IsLive(fill.dst + y * fill.pitch, size)) return kInvalid;
    char* row = Bytes(fill.dst + y * fill.pitch);
    std::memcpy(row, &fill.value, fill.elementSize);
    for (size_t done = fill.elementSize; done < size; done *= 2)
      std::memcpy(row + done, row, std::min(done, size - done));
  }
  return kOk;
}

SYNC(cuMemcpy, { return Line(p.dst, p.src, p.ByteCount); })
SYNC(cuMemcpyHtoD_v2, { return Line(p.dstDevice, p.srcHost, p.ByteCount); })
SYNC(cuMemcpyDtoH_v2, { return Line(p.dstHost, p.srcDevice, p.ByteCount); })
SYNC(cuMemcpyDtoD_v2, { return Line(p.dstDevice, p.srcDevice, p.ByteCount); })
SYNC(cuMemcpyPeer, { return Line(p.dstDevice, p.srcDevice, p.ByteCount); })
SYNC(cuMemcpyDtoA_v2, { return Line({p.dstArray, p.dstOffset}, p.srcDevice, p.ByteCount); })
SYNC(cuMemcpyAtoD_v2, { return Line(p.dstDevice, {p.srcArray, p.srcOffset}, p.ByteCount); })
SYNC(cuMemcpyHtoA_v2, { return Line({p.dstArray, p.dstOffset}, p.srcHost, p.ByteCount); })
SYNC(cuMemcpyAtoH_v2, { return Line(p.dstHost, {p.srcArray, p.srcOffset}, p.ByteCount); })
SYNC(cuMemcpyAtoA_v2,
     { return Line({p.dstArray, p.dstOffset}, {p.srcArray, p.srcOffset}, p.ByteCount); })
SYNC(cuMemcpy2D_v2, { return Described(*p.pCopy); })
SYNC(cuMemcpy2DUnaligned_v2, { return Described(*p.pCopy); })
SYNC(cuMemcpy3D_v2, { return Described(*p.pCopy); })
SYNC(cuMemcpy3DPeer, { return Described(*p.pCopy); })

ASYNC(cuMemcpyAsync, { return Line(p.dst, p.src, p.ByteCount, p.hStream); })
ASYNC(cuMemcpyHtoDAsync_v2, { return Line(p.dstDevice, p.srcHost, p.ByteCount, p.hStream); })
ASYNC(cuMemcpyDtoHAsync_v2, { return Line(p.dstHost, p.srcDevice, p.ByteCount, p.hStream); })
ASYNC(cuMemcpyDtoDAsync_v2, { return Line(p.dstDevice, p.srcDevice, p.ByteCount, p.hStream); })
ASYNC(cuMemcpyPeerAsync, { return Line(p.dstDevice, p.srcDevice, p.ByteCount, p.hStream); })
ASYNC(cuMemcpyHtoAAsync_v2,
      { return Line({p.dstArray, p.dstOffset}, p.srcHost, p.ByteCount, p.hStream); })
ASYNC(cuMemcpyAtoHAsync_v2,
      { return Line(p.dstHost, {p.srcArray, p.srcOffset}, p.ByteCount, p.hStream); })
ASYNC(cuMemcpy2DAsync_v2, { return Described(*p.pCopy, p.hStream); })
ASYNC(cuMemcpy3DAsync_v2, { return Described(*p.pCopy, p.hStream); })
ASYNC(cuMemcpy3DPeerAsync, { return Described(*p.pCopy, p.hStream); })
ASYNC(cuMemcpyBatchAsync, { return Batch(p); })
ASYNC(cuMemcpyBatchAsync_v2, { return Batch(p); })
ASYNC(cuMemcpy3DBatchAsync, { return Batch3d(p.opList, p.numOps, p.hStream); })
ASYNC(cuMemcpy3DBatchAsync_v2, { return Batch3d(p.opList, p.numOps, p.hStream); })
ASYNC(cuMemcpyWithAttributesAsync, { return Line(p.dst, p.src, p.size, p.hStream); })
ASYNC(cuMemcpy3DWithAttributesAsync, { return Batch3d(p.op, 1, p.hStream); })

SYNC(cuMemsetD8_v2, { return Fill(p.dstDevice, 0, p.uc, p.N, 1); })
SYNC(cuMemsetD16_v2, { return Fill(p.dstDevice, 0, p.us, p.N, 1); })
SYNC(cuMemsetD32_v2, { return Fill(p.dstDevice, 0, p.ui, p.N, 1); })
SYNC(cuMemsetD2D8_v2, { return Fill(p.dstDevice, p.dstPitch, p.uc, p.Width, p.Height); })
SYNC(cuMemsetD2D16_v2, { return Fill(p.dstDevice, p.dstPitch, p.us, p.Width, p.Height); })
SYNC(cuMemsetD2D32_v2, { return Fill(p.dstDevice, p.dstPitch, p.ui, p.Width, p.Height); })
ASYNC(cuMemsetD8Async, { return Fill(p.dstDevice, 0, p.uc, p.N, 1, p.hStream); })
ASYNC(cuMemsetD16Async, { return Fill(p.dstDevice, 0, p.us, p.N, 1, p.hStream); })
ASYNC(cuMemsetD32Async, { return Fill(p.dstDevice, 0, p.ui, p.N, 1, p.hStream); })
ASYNC(cuMemsetD2D8Async,
      { return Fill(p.dstDevice, p.dstPitch, p.uc, p.Width, p.Height, p.hStream); })
ASYNC(cuMemsetD2D16Async,
      { return Fill(p.dstDevice, p.dstPitch, p.us, p.Width, p.Height, p.hStream); })
ASYNC(cuMemsetD2D32Async,
      { return Fill(p.dstDevice, p.dstPitch, p.ui, p.Width, p.Height, p.hStream); })
ASYNC(cuMemBatchDecompressAsync, {
  const CUmemDecompressParams& first = p.paramsArray[0];
  return Fill(reinterpret_cast<CUdeviceptr>(first.dst), 0, uint8_t{7}, first.dstNumBytes, 1,
              p.stream);
})
