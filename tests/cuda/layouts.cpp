// Compiles only if hooks/cuda/abi.h agrees with NVIDIA's headers.

#include <cuda.h>
#include <cupti_callbacks.h>

#include "hooks/cuda/abi.h"

namespace whoholds::hooks::cuda::abi {

#define SAME(ours, field, theirs, their_field) \
  static_assert(offsetof(ours, field) == offsetof(theirs, their_field))
#define WHOLE(ours, field, theirs, their_field) \
  SAME(ours, field, theirs, their_field);       \
  static_assert(sizeof(ours) == sizeof(theirs))
#define EQUAL(ours, theirs) static_assert(int{ours} == int{theirs})

SAME(Properties, location.id, CUmemAllocationProp, location.id);
SAME(Properties, location.id, CUmemPoolProps, location.id);
WHOLE(Array2d, channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
WHOLE(Array3d, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);
WHOLE(Copy2d, to.device, CUDA_MEMCPY2D, dstDevice);
WHOLE(Copy3d, to.pitch, CUDA_MEMCPY3D, dstPitch);
WHOLE(Copy3d, to.array, CUDA_MEMCPY3D_PEER, dstArray);
WHOLE(BatchCopy, to.rows_or_y, CUDA_MEMCPY3D_BATCH_OP, dst.op.ptr.layerHeight);
WHOLE(BatchCopy, to.z, CUDA_MEMCPY3D_BATCH_OP, dst.op.array.offset.z);
WHOLE(Decompression, to, CUmemDecompressParams, dst);
WHOLE(KernelNode, kernel, CUDA_KERNEL_NODE_PARAMS_v2, kern);
WHOLE(FillNode, element_size, CUDA_MEMSET_NODE_PARAMS, elementSize);
WHOLE(AllocationNode, size, CUDA_MEM_ALLOC_NODE_PARAMS, bytesize);
WHOLE(AnyNode, conditional.bodies, CUgraphNodeParams, conditional.phGraph_out);
SAME(AnyNode, conditional.count, CUgraphNodeParams, conditional.size);
SAME(AnyNode, batch.to, CUgraphNodeParams, memcpyBatch.dsts);
SAME(AnyNode, batch.sizes, CUgraphNodeParams, memcpyBatch.sizes);
SAME(Location, id, CUmemLocation, localized.deviceId);
SAME(CallbackData, result, CUpti_CallbackData, functionReturnValue);
SAME(CallbackData, context, CUpti_CallbackData, context);

EQUAL(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
EQUAL(kDeinitialized, CUDA_ERROR_DEINITIALIZED);
EQUAL(kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
EQUAL(kCaptureUnmatched, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
EQUAL(kCaptureWrongThread, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
EQUAL(kPerThreadLookup, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
EQUAL(kOnDevice, CU_MEM_LOCATION_TYPE_DEVICE);
EQUAL(kOnHost, CU_MEM_LOCATION_TYPE_HOST);
EQUAL(kOnHostNode, CU_MEM_LOCATION_TYPE_HOST_NUMA);
EQUAL(kOnCurrentHostNode, CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT);
EQUAL(kOnPartOfDevice, CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN);
EQUAL(kReservedNow, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
EQUAL(kIsIntegrated, CU_DEVICE_ATTRIBUTE_INTEGRATED);
EQUAL(kManaged, CU_MEM_ALLOCATION_TYPE_MANAGED);
EQUAL(kLayeredArray, CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
EQUAL(kUnbackedArray, CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING);
EQUAL(kArrayMemory, CU_MEMORYTYPE_ARRAY);
EQUAL(BatchSide::kArray, CU_MEMCPY_OPERAND_TYPE_ARRAY);
EQUAL(kChildNode, CU_GRAPH_NODE_TYPE_GRAPH);
EQUAL(kHostNode, CU_GRAPH_NODE_TYPE_HOST);
EQUAL(kEmptyNode, CU_GRAPH_NODE_TYPE_EMPTY);
EQUAL(kLastWaitNode, CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT);
EQUAL(kFlagNode, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP);
EQUAL(kConditionalNode, CU_GRAPH_NODE_TYPE_CONDITIONAL);
EQUAL(kBatchCopyNode, CU_GRAPH_NODE_TYPE_MEMCPY_BATCH);
EQUAL(kAllocationNode, CU_GRAPH_NODE_TYPE_MEM_ALLOC);
EQUAL(kFreeNode, CU_GRAPH_NODE_TYPE_MEM_FREE);
EQUAL(KernelNode::kBufferSize, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
EQUAL(kDriverDomain, CUPTI_CB_DOMAIN_DRIVER_API);
EQUAL(kStateDomain, CUPTI_CB_DOMAIN_STATE);
EQUAL(kFatalError, CUPTI_CBID_STATE_FATAL_ERROR);
EQUAL(kSubscriberExists, CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);

}  // namespace whoholds::hooks::cuda::abi
