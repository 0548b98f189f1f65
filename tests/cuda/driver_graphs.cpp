// The fake's streams, captures, kernels and graphs. Every kernel adds one to the word that its
// first parameter points to.

#include <pthread.h>

#include <algorithm>
#include <cstring>

#include "driver.h"

struct CUgraphExec_st : CUgraph_st {};
struct CUmod_st : CUfunc_st {};

namespace {

struct Capture {
  CUstream origin;
  CUstreamCaptureMode mode;
  CUgraph graph;
  uint64_t id;
  bool invalidated = false;
};

auto& captures = *new std::map<CUstream, std::shared_ptr<Capture>>;
auto& captured_events = *new std::map<CUevent, std::weak_ptr<Capture>>;
auto& waiting = *new std::multimap<CUstream, CUDA_MEMCPY3D>;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
uint64_t last_capture = 0;

CUstream Named(CUstream stream) {
  static thread_local char own;
  const bool is_own = stream == CU_STREAM_PER_THREAD || (stream == nullptr && per_thread_call);
  return is_own ? reinterpret_cast<CUstream>(&own) : stream;
}

bool IsTheShim() {
  char name[16] = "";
  pthread_getname_np(pthread_self(), name, sizeof name);
  return std::strcmp(name, "whoholds") == 0;
}

CUresult Run(const CUgraphNode_st& node) {
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) return RunCopy(node.copy);
  if (node.type == CU_GRAPH_NODE_TYPE_MEMSET) return RunFill(node.fill);
  if (node.type == CU_GRAPH_NODE_TYPE_MEM_FREE) return Free(node.address);
  if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) Commit(node.address, node.size);
  for (size_t i = 0; i < node.batch_sizes.size(); ++i)
    std::memcpy(Bytes(node.batch_to[i]), Bytes(node.batch_from[i]), node.batch_sizes[i]);
  if (!node.arguments.empty()) {
    ++*reinterpret_cast<uint32_t*>(
        Bytes(*reinterpret_cast<const CUdeviceptr*>(node.arguments[0].data())));
  }
  return kOk;
}

CUresult Finish(CUstream stream, bool all) {
  if (IsCapturing(stream) || (all && !captures.empty())) Violation("a wait during a capture");
  std::erase_if(waiting, [&](const auto& each) {
    return (all || each.first == Named(stream)) && (RunCopy(each.second), true);
  });
  return kOk;
}

CUresult Begin(CUstream stream, CUstreamCaptureMode mode, CUgraph graph = nullptr) {
  if (Named(stream) == nullptr || IsCapturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  captures[Named(stream)].reset(
      new Capture{Named(stream), mode, graph ? graph : new CUgraph_st, ++last_capture});
  return kOk;
}

CUresult End(CUstream stream, CUgraph* graph) {
  if (!IsCapturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  const std::shared_ptr<Capture> capture = captures[Named(stream)];
  if (capture->origin != Named(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNMATCHED;
  std::erase_if(captures, [&](const auto& each) { return each.second == capture; });
  *graph = capture->invalidated ? nullptr : capture->graph;
  return capture->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : kOk;
}

CUresult Record(CUevent event, CUstream stream) {
  captured_events[event] = IsCapturing(stream) ? captures[Named(stream)] : nullptr;
  return kOk;
}

CUresult Instantiate(CUgraphExec* executable, CUgraph graph) {
  return *executable = new CUgraphExec_st{*graph}, kOk;
}

}  // namespace

bool IsCapturing(CUstream stream) { return captures.contains(Named(stream)); }

CUcontext ContextOf(CUstream stream) {
  return stream <= CU_STREAM_PER_THREAD ? current_context : stream->context;
}

CUresult CheckUnsafe() {
  if (!captures.empty() && IsTheShim()) Violation("the shim allocated during a capture");
  for (const auto& [stream, capture] : captures) {
    if (capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
        thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
      continue;
    capture->invalidated = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return kOk;
}

CUresult Submit(CUstream stream, CUgraphNode_st node) {
  if (!captures.empty() && IsTheShim()) Violation("the shim copied during a capture");
  if (IsCapturing(stream)) {
    captures[Named(stream)]->graph->nodes.push_back(
        std::make_shared<CUgraphNode_st>(std::move(node)));
    return kOk;
  }
  const bool is_copy = node.type == CU_GRAPH_NODE_TYPE_MEMCPY;
  if (is_copy && IsTheShim() && !IsLive(node.copy.srcDevice, node.copy.WidthInBytes)) {
    Violation("the shim read memory that was freed");
  }
  // A download into pinned memory is not there until somebody waits for it.
  if (is_copy && stream != nullptr && IsPinned(Bytes(node.copy.dstDevice))) {
    return waiting.emplace(Named(stream), node.copy), kOk;
  }
  return Run(node);
}

API(cuStreamCreate, { return *p.phStream = new CUstream_st{current_context}, kOk; })
ASYNC(cuStreamGetCtx, {
  if (IsCapturing(p.hStream)) Violation("a question about a stream that is capturing");
  return *p.pctx = ContextOf(p.hStream), kOk;
})
API(cuEventCreate, { return *p.phEvent = reinterpret_cast<CUevent>(new int), kOk; })
ASYNC(cuStreamSynchronize, { return Finish(p.hStream, false); })
extern "C" CUresult cuCtxSynchronize() {
  return Dispatch(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, __func__, nullptr,
                  [] { return Finish(nullptr, true); });
}
ASYNC(cuEventRecord, { return Record(p.hEvent, p.hStream); })
ASYNC(cuEventRecordWithFlags, { return Record(p.hEvent, p.hStream); })
ASYNC(cuStreamWaitEvent, {
  if (const auto capture = captured_events[p.hEvent].lock()) captures[Named(p.hStream)] = capture;
  return kOk;
})

API(cuThreadExchangeStreamCaptureMode, { return std::swap(*p.mode, thread_mode), kOk; })
ASYNC(cuStreamBeginCapture, { return Begin(p.hStream, CU_STREAM_CAPTURE_MODE_GLOBAL); })
ASYNC(cuStreamBeginCapture_v2, { return Begin(p.hStream, p.mode); })
ASYNC(cuStreamBeginCaptureToGraph, { return Begin(p.hStream, p.mode, p.hGraph); })
ASYNC(cuStreamBeginRecaptureToGraph,
      { return p.hGraph->nodes.clear(), Begin(p.hStream, p.mode, p.hGraph); })
ASYNC(cuStreamEndCapture, { return End(p.hStream, p.phGraph); })
API(cuStreamGetCaptureInfo_v3, {
  const Capture* capture = IsCapturing(p.hStream) ? captures[Named(p.hStream)].get() : nullptr;
  *p.captureStatus_out = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  if (capture && p.id_out) *p.id_out = capture->id;
  if (capture && p.graph_out) *p.graph_out = capture->graph;
  if (p.numDependencies_out) *p.numDependencies_out = 0;
  return kOk;
})

// Of the PTX it reads only the parameters' sizes.
API(cuModuleLoadData, {
  *p.module = new CUmod_st;
  for (const char* at = static_cast<const char*>(p.image); (at = std::strstr(at, "  .param "));
       ++at) {
    const std::string line(at, std::strchr(at, '\n'));
    const size_t bracket = line.find('[');
    (*p.module)->parameter_sizes.push_back(bracket != line.npos
                                               ? std::stoi(line.substr(bracket + 1))
                                           : line.find(".u64") != line.npos ? 8
                                                                            : 4);
  }
  return kOk;
})
API(cuModuleGetFunction, { return *p.hfunc = p.hmod, kOk; })
API(cuFuncGetParamInfo, {
  if (p.paramIndex >= p.func->parameter_sizes.size()) return kInvalid;
  return *p.paramOffset = 0, *p.paramSize = p.func->parameter_sizes[p.paramIndex], kOk;
})
ASYNC(cuLaunchKernel, {
  CUgraphNode_st node{.type = CU_GRAPH_NODE_TYPE_KERNEL,
                      .kernel = {p.f, p.gridDimX, p.gridDimY, p.gridDimZ, p.blockDimX}};
  for (const size_t size : p.f->parameter_sizes) {
    node.arguments.emplace_back(static_cast<const char*>(p.kernelParams[node.arguments.size()]),
                                size);
  }
  return Submit(p.hStream, std::move(node));
})

API(cuGraphCreate, { return *p.phGraph = new CUgraph_st, kOk; })
API(cuGraphAddNode_v3, {
  CUgraphNodeParams& given = *p.nodeParams;
  CUgraphNode_st& node = *p.hGraph->nodes.emplace_back(new CUgraphNode_st{.type = given.type});
  if (given.type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
    *(given.conditional.phGraph_out = &node.body) = new CUgraph_st;
  if (const auto& batch = given.memcpyBatch; given.type == CU_GRAPH_NODE_TYPE_MEMCPY_BATCH) {
    node.batch_to.assign(batch.dsts, batch.dsts + batch.count);
    node.batch_from.assign(batch.srcs, batch.srcs + batch.count);
    node.batch_sizes.assign(batch.sizes, batch.sizes + batch.count);
  }
  return *p.phGraphNode = &node, kOk;
})
API(cuGraphClone, { return *p.phGraphClone = new CUgraph_st(*p.originalGraph), kOk; })
API(cuGraphDestroy, { return delete p.hGraph, kOk; })
API(cuGraphInstantiate, { return Instantiate(p.phGraphExec, p.hGraph); })
API(cuGraphInstantiate_v2, { return Instantiate(p.phGraphExec, p.hGraph); })
API(cuGraphInstantiateWithFlags, { return Instantiate(p.phGraphExec, p.hGraph); })
ASYNC(cuGraphInstantiateWithParams, { return Instantiate(p.phGraphExec, p.hGraph); })
API(cuGraphExecUpdate, { return p.hGraphExec->nodes = p.hGraph->nodes, kOk; })
API(cuGraphExecUpdate_v2, { return p.hGraphExec->nodes = p.hGraph->nodes, kOk; })
API(cuGraphExecDestroy, { return delete p.hGraphExec, kOk; })
API(cuGraphExecNodeSetParams, { return CUDA_ERROR_NOT_SUPPORTED; })
API(cuGraphExecChildGraphNodeSetParams, { return CUDA_ERROR_NOT_SUPPORTED; })
API(cuGraphExecMemsetNodeSetParams, { return CUDA_ERROR_NOT_SUPPORTED; })
API(cuGraphExecMemcpyNodeSetParams, { return CUDA_ERROR_NOT_SUPPORTED; })
API(cuGraphExecKernelNodeSetParams_v2, { return CUDA_ERROR_NOT_SUPPORTED; })
API(cuGraphNodeSetEnabled, {
  return std::erase_if(p.hGraphExec->nodes,
                       [&](const auto& node) { return node.get() == p.hNode; }),
         kOk;
})
// A node that uses freed memory does no harm here, as it often does none on a GPU.
ASYNC(cuGraphLaunch, {
  const auto [executable, stream] = p;
  for (const auto& node : executable->nodes) Run(*node);
  return kOk;
})

API(cuGraphGetNodes, {
  const auto& nodes = p.hGraph->nodes;
  // In no set order.
  if (p.nodes)
    std::transform(nodes.rbegin(), nodes.rend(), p.nodes,
                   [](const auto& node) { return node.get(); });
  return *p.numNodes = nodes.size(), kOk;
})
API(cuGraphNodeGetType, { return *p.type = p.hNode->type, kOk; })
API(cuGraphNodeGetParams, {
  CUgraphNode_st& node = *p.hNode;
  *p.nodeParams = {.type = node.type};
  if (node.body != nullptr) {
    p.nodeParams->conditional = {.size = 1, .phGraph_out = &node.body};
  } else {
    p.nodeParams->memcpyBatch = {node.batch_sizes.size(), node.batch_to.data(),
                                 node.batch_from.data(), node.batch_sizes.data()};
  }
  return kOk;
})
API(cuGraphMemcpyNodeGetParams, { return *p.nodeParams = p.hNode->copy, kOk; })
API(cuGraphMemsetNodeGetParams, { return *p.nodeParams = p.hNode->fill, kOk; })
API(cuGraphMemFreeNodeGetParams, { return *p.dptr_out = p.hNode->address, kOk; })
API(cuGraphMemAllocNodeGetParams,
    { return *p.params_out = {.bytesize = p.hNode->size, .dptr = p.hNode->address}, kOk; })
API(cuGraphKernelNodeGetParams_v2, {
  p.hNode->argument_addresses.clear();
  for (std::string& argument : p.hNode->arguments)
    p.hNode->argument_addresses.push_back(argument.data());
  *p.nodeParams = p.hNode->kernel;
  return p.nodeParams->kernelParams = p.hNode->argument_addresses.data(), kOk;
})
