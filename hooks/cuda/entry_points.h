// The driver's entry points that matter to memory. This one table makes the exports, the wrappers
// that look-ups are given, and the CUPTI callbacks.
//
// A row is: the symbol; its CUPTI id; the CUDA version from which a look-up of the base name means
// it; its parameters; its handler. A TWIN row also has the suffix and id of the form in which
// stream zero is the thread's own.
//
// Parameters are letters, by which handlers ask for them. These are 64 bits wide:
//   a  the address or handle acted on    r  where the result goes    m  a descriptor
//   d s  destination and source          D S  the same as arrays     o O  offsets in those
//   n  a size or count                   t y  pitch and height       k  a pool or a handle
//   q  stream     e  event     g  graph     x  executable graph      p  anything else
// These are 32 bits:  v  a device    l  a count or version    u  a fill value    i  anything else
// Then:  b w  fill values of 8 and 16 bits    h  a handle of 64 bytes, by value
#pragma once

// clang-format off
#define WHOHOLDS_CUDA_ENTRY_POINTS(ROW, TWIN) \
  ROW(cuInit, 1, 2000, "i", Init) \
  ROW(cuGetProcAddress, 0, 11030, "arlp", Resolve) \
  ROW(cuGetProcAddress_v2, 0, 12000, "arlpm", Resolve) \
  \
  ROW(cuDevicePrimaryCtxRetain, 386, 7000, "rv", RetainPrimary) \
  ROW(cuDevicePrimaryCtxRelease, 387, 7000, "v", ReleasePrimary) \
  ROW(cuDevicePrimaryCtxRelease_v2, 544, 11000, "v", ReleasePrimary) \
  ROW(cuDevicePrimaryCtxReset, 389, 7000, "v", ResetPrimary) \
  ROW(cuDevicePrimaryCtxReset_v2, 545, 11000, "v", ResetPrimary) \
  ROW(cuCtxDestroy, 11, 2000, "a", DestroyContext) \
  ROW(cuCtxDestroy_v2, 322, 4000, "a", DestroyContext) \
  \
  ROW(cuMemAlloc_v2, 243, 3020, "rn", AllocatePlain) \
  ROW(cuMemAllocPitch_v2, 244, 3020, "rtnyi", AllocatePitched) \
  ROW(cuMemAllocManaged, 371, 6000, "rni", AllocateManaged) \
  ROW(cuMemFree_v2, 245, 3020, "a", Free) \
  \
  ROW(cuMemPoolCreate, 607, 11020, "rm", CreatePool) \
  ROW(cuDeviceGetDefaultMemPool, 606, 11020, "rv", GetDevicePool) \
  ROW(cuDeviceGetMemPool, 610, 11020, "rv", GetDevicePool) \
  ROW(cuMemGetDefaultMemPool, 801, 13000, "rml", GetPool) \
  ROW(cuMemGetMemPool, 802, 13000, "rml", GetPool) \
  ROW(cuMemPoolTrimTo, 602, 11020, "kp", TrimPool) \
  TWIN(cuMemAllocAsync, 598, _ptsz, 599, 11020, "rnq", AllocatePooled) \
  TWIN(cuMemAllocFromPoolAsync, 611, _ptsz, 612, 11020, "rnkq", AllocatePooled) \
  TWIN(cuMemFreeAsync, 600, _ptsz, 601, 11020, "aq", Free) \
  \
  ROW(cuMemCreate, 549, 10020, "rnmp", CreateVirtual) \
  ROW(cuMemImportFromShareableHandle, 555, 10020, "rpi", ImportVirtual) \
  ROW(cuMemRetainAllocationHandle, 565, 11000, "ra", RetainVirtual) \
  ROW(cuMemRelease, 550, 10020, "k", ReleaseVirtual) \
  ROW(cuMemMap, 551, 10020, "anpkp", MapVirtual) \
  ROW(cuMemUnmap, 552, 10020, "an", Free) \
  \
  ROW(cuMemAllocHost_v2, 294, 3020, "rn", AllocatePinned) \
  ROW(cuMemHostAlloc, 39, 2020, "rni", AllocatePinned) \
  ROW(cuMemFreeHost, 38, 2000, "a", Free) \
  ROW(cuMemHostRegister, 301, 4000, "ani", Register) \
  ROW(cuMemHostRegister_v2, 379, 6050, "ani", Register) \
  ROW(cuMemHostUnregister, 302, 4000, "a", Free) \
  \
  ROW(cuArrayCreate_v2, 272, 3020, "rm", CreateArray) \
  ROW(cuArray3DCreate_v2, 274, 3020, "rm", CreateArray3d) \
  ROW(cuMipmappedArrayCreate, 347, 5000, "rml", CreateArray3d) \
  ROW(cuArrayDestroy, 89, 2000, "a", DestroyArray) \
  ROW(cuMipmappedArrayDestroy, 349, 5000, "a", DestroyArray) \
  \
  ROW(cuIpcOpenMemHandle, 329, 4010, "rhi", Import) \
  ROW(cuIpcOpenMemHandle_v2, 567, 11000, "rhi", Import) \
  ROW(cuIpcCloseMemHandle, 330, 4010, "a", Free) \
  ROW(cuMemPoolImportPointer, 616, 11020, "rpp", Import) \
  ROW(cuExternalMemoryGetMappedBuffer, 486, 10000, "rpp", Import) \
  \
  TWIN(cuMemcpy, 305, _ptds, 408, 4000, "dsn", Copy) \
  TWIN(cuMemcpyAsync, 306, _ptsz, 418, 4000, "dsnq", Copy) \
  TWIN(cuMemcpyHtoD_v2, 276, _ptds, 397, 3020, "dsn", Copy) \
  TWIN(cuMemcpyDtoH_v2, 278, _ptds, 398, 3020, "dsn", Copy) \
  TWIN(cuMemcpyDtoD_v2, 280, _ptds, 399, 3020, "dsn", Copy) \
  TWIN(cuMemcpyHtoDAsync_v2, 277, _ptsz, 421, 3020, "dsnq", Copy) \
  TWIN(cuMemcpyDtoHAsync_v2, 279, _ptsz, 422, 3020, "dsnq", Copy) \
  TWIN(cuMemcpyDtoDAsync_v2, 281, _ptsz, 423, 3020, "dsnq", Copy) \
  TWIN(cuMemcpyPeer, 318, _ptds, 409, 4000, "dpspn", Copy) \
  TWIN(cuMemcpyPeerAsync, 319, _ptsz, 426, 4000, "dpspnq", Copy) \
  TWIN(cuMemcpyWithAttributesAsync, 837, _ptsz, 838, 13020, "dsnpq", Copy) \
  TWIN(cuMemcpyDtoA_v2, 285, _ptds, 400, 3020, "Dosn", Copy) \
  TWIN(cuMemcpyAtoD_v2, 284, _ptds, 401, 3020, "dSOn", Copy) \
  TWIN(cuMemcpyHtoA_v2, 292, _ptds, 402, 3020, "Dosn", Copy) \
  TWIN(cuMemcpyAtoH_v2, 282, _ptds, 403, 3020, "dSOn", Copy) \
  TWIN(cuMemcpyAtoA_v2, 286, _ptds, 404, 3020, "DoSOn", Copy) \
  TWIN(cuMemcpyHtoAAsync_v2, 293, _ptsz, 419, 3020, "Dosnq", Copy) \
  TWIN(cuMemcpyAtoHAsync_v2, 283, _ptsz, 420, 3020, "dSOnq", Copy) \
  TWIN(cuMemcpy2D_v2, 287, _ptds, 405, 3020, "m", Copy2d) \
  TWIN(cuMemcpy2DUnaligned_v2, 288, _ptds, 406, 3020, "m", Copy2d) \
  TWIN(cuMemcpy2DAsync_v2, 289, _ptsz, 424, 3020, "mq", Copy2d) \
  TWIN(cuMemcpy3D_v2, 290, _ptds, 407, 3020, "m", Copy3d) \
  TWIN(cuMemcpy3DAsync_v2, 291, _ptsz, 425, 3020, "mq", Copy3d) \
  TWIN(cuMemcpy3DPeer, 320, _ptds, 410, 4000, "m", Copy3d) \
  TWIN(cuMemcpy3DPeerAsync, 321, _ptsz, 427, 4000, "mq", Copy3d) \
  TWIN(cuMemcpyBatchAsync, 776, _ptsz, 777, 12080, "dsmnppppq", CopyBatch) \
  TWIN(cuMemcpyBatchAsync_v2, 796, _ptsz, 797, 13000, "dsmnpppq", CopyBatch) \
  TWIN(cuMemcpy3DBatchAsync, 778, _ptsz, 779, 12080, "nmppq", CopyBatch3d) \
  TWIN(cuMemcpy3DBatchAsync_v2, 798, _ptsz, 799, 13000, "nmpq", CopyBatch3d) \
  TWIN(cuMemcpy3DWithAttributesAsync, 839, _ptsz, 840, 13020, "mpq", CopyBatch3d) \
  \
  TWIN(cuMemsetD8_v2, 249, _ptds, 411, 3020, "dbn", Fill) \
  TWIN(cuMemsetD16_v2, 250, _ptds, 412, 3020, "dwn", Fill) \
  TWIN(cuMemsetD32_v2, 251, _ptds, 413, 3020, "dun", Fill) \
  TWIN(cuMemsetD2D8_v2, 252, _ptds, 414, 3020, "dtbny", Fill) \
  TWIN(cuMemsetD2D16_v2, 253, _ptds, 415, 3020, "dtwny", Fill) \
  TWIN(cuMemsetD2D32_v2, 254, _ptds, 416, 3020, "dtuny", Fill) \
  TWIN(cuMemsetD8Async, 216, _ptsz, 428, 3020, "dbnq", Fill) \
  TWIN(cuMemsetD16Async, 218, _ptsz, 429, 3020, "dwnq", Fill) \
  TWIN(cuMemsetD32Async, 220, _ptsz, 430, 3020, "dunq", Fill) \
  TWIN(cuMemsetD2D8Async, 222, _ptsz, 431, 3020, "dtbnyq", Fill) \
  TWIN(cuMemsetD2D16Async, 224, _ptsz, 432, 3020, "dtwnyq", Fill) \
  TWIN(cuMemsetD2D32Async, 226, _ptsz, 433, 3020, "dtunyq", Fill) \
  TWIN(cuMemBatchDecompressAsync, 761, _ptsz, 762, 12060, "mnipq", Decompress) \
  \
  TWIN(cuStreamBeginCapture, 495, _ptsz, 496, 10000, "q", BeginCapture) \
  TWIN(cuStreamBeginCapture_v2, 539, _ptsz, 540, 10010, "qi", BeginCapture) \
  TWIN(cuStreamBeginCaptureToGraph, 720, _ptsz, 721, 12030, "qppppi", BeginCapture) \
  TWIN(cuStreamBeginRecaptureToGraph, 846, _ptsz, 847, 13030, "qippp", BeginCapture) \
  TWIN(cuStreamEndCapture, 497, _ptsz, 498, 10000, "qr", EndCapture) \
  TWIN(cuEventRecord, 119, _ptsz, 441, 2000, "eq", RecordEvent) \
  TWIN(cuEventRecordWithFlags, 587, _ptsz, 588, 11010, "eql", RecordEvent) \
  TWIN(cuStreamWaitEvent, 295, _ptsz, 436, 3020, "qel", AwaitEvent) \
  \
  ROW(cuGraphClone, 523, 10000, "rg", CloneGraph) \
  ROW(cuGraphDestroy, 517, 10000, "g", DestroyGraph) \
  ROW(cuGraphInstantiate, 513, 10000, "rgppp", Instantiate) \
  ROW(cuGraphInstantiate_v2, 578, 11000, "rgppp", Instantiate) \
  ROW(cuGraphInstantiateWithFlags, 643, 11040, "rgp", Instantiate) \
  TWIN(cuGraphInstantiateWithParams, 656, _ptsz, 657, 12000, "rgp", Instantiate) \
  ROW(cuGraphExecUpdate, 561, 10020, "xgpp", UpdateExecutable) \
  ROW(cuGraphExecUpdate_v2, 696, 12000, "xgp", UpdateExecutable) \
  ROW(cuGraphExecKernelNodeSetParams, 538, 10010, "xpp", EditExecutable) \
  ROW(cuGraphExecKernelNodeSetParams_v2, 692, 12000, "xpp", EditExecutable) \
  ROW(cuGraphExecMemcpyNodeSetParams, 562, 10020, "xppp", EditExecutable) \
  ROW(cuGraphExecMemsetNodeSetParams, 563, 10020, "xppp", EditExecutable) \
  ROW(cuGraphExecChildGraphNodeSetParams, 586, 11010, "xpp", EditExecutable) \
  ROW(cuGraphExecNodeSetParams, 714, 12020, "xpp", EditExecutable) \
  ROW(cuGraphNodeSetEnabled, 650, 11060, "xpi", EditExecutable) \
  TWIN(cuGraphLaunch, 514, _ptsz, 515, 10000, "xq", Launch) \
  ROW(cuGraphExecDestroy, 516, 10000, "x", DestroyExecutable)
// clang-format on

namespace whoholds::hooks::cuda {

// The newest CUDA that the table was checked against.
inline constexpr int kNewestVersion = 13050;

}  // namespace whoholds::hooks::cuda
