//===- FakeDriver.cpp - A CUDA driver that runs on the host ---------------===//

#include "FakeDriver.h"

#include <cuda.h>
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <utility>

using namespace trt::test;
using Work = std::function<void()>;
using Nodes = std::vector<CUgraphNode>;

struct CUgraphNode_st {
  Work work;
  Nodes dependencies;
  bool isKernel = false;
  /// Of a conditional node.
  std::vector<CUgraph> bodies;
};
/// An instance shares its nodes with the definition.
struct CUgraph_st {
  std::shared_ptr<std::deque<CUgraphNode_st>> nodes =
      std::make_shared<std::deque<CUgraphNode_st>>();
};
struct CUgraphExec_st : CUgraph_st {};
struct CUevent_st {
  CUgraph capture = nullptr;
  Nodes frontier;
};
struct CUstream_st : CUevent_st {};

// Threads share nothing here, not even a lock, which would hide the runtime's
// races from ThreadSanitizer.
static thread_local std::set<CUstream> streams;
static thread_local std::map<CUdeviceptr, size_t> allocations;
/// A context's handle is the number of its GPU, counted from 1.
static thread_local std::vector<CUcontext> contexts;
static auto *const kConditionSetter = reinterpret_cast<CUfunction>(1);
static auto *const kDrawer = reinterpret_cast<CUfunction>(2);
static auto *const kChecker = reinterpret_cast<CUfunction>(3);

static thread_local DriverState state;
DriverState &trt::test::getDriverState() { return state; }

template <typename T>
static CUresult give(T *result, std::type_identity_t<T> value) {
  *result = value;
  return CUDA_SUCCESS;
}

static CUresult count(size_t &counter) { return give(&counter, counter + 1); }

template <typename T>
static CUresult destroy(T *object) {
  delete object;
  return CUDA_SUCCESS;
}

static void *toPointer(CUdeviceptr address) {
  return reinterpret_cast<void *>(address);
}

static Work makeKernel(CUfunction function, unsigned blocks,
                       void **parameters) {
  std::array<int64_t, 3> arguments;
  for (size_t i = 0; i < arguments.size(); ++i)
    std::memcpy(&arguments[i], parameters[i], sizeof(int64_t));
  if (arguments[0] % 16 || arguments[1] % 16)
    std::abort();
  return [=] {
    for (unsigned block = 0; block < blocks; ++block)
      (function == kChecker ? checkEach : addToEach)(arguments.data(), block);
  };
}

static Work makeCopy(void *target, const void *source, size_t bytes) {
  return [=] { std::memcpy(target, source, bytes); };
}

static void finishWork() {
  for (const Work &work : std::exchange(state.pending, {}))
    work();
}

static CUresult submit(CUstream stream, Work work, bool isKernel = false) {
  if (!stream || !stream->capture) {
    state.pending.push_back(std::move(work));
    if (!state.defersWork)
      finishWork();
    return CUDA_SUCCESS;
  }
  stream->capture->nodes->push_back(
      {std::move(work), stream->frontier, isKernel});
  return give(&stream->frontier, {&stream->capture->nodes->back()});
}

static CUresult patch(CUgraphNode node, Work work) {
  node->work = std::move(work);
  return count(state.patches);
}

/// Always runs the last node that is ready.
static void run(const CUgraph_st &graph) {
  Nodes pending;
  for (CUgraphNode_st &node : *graph.nodes)
    pending.push_back(&node);
  while (!pending.empty()) {
    auto next = std::find_if(pending.rbegin(), pending.rend(), [&](auto *node) {
      return std::ranges::find_first_of(node->dependencies, pending) ==
             node->dependencies.end();
    });
    state.overtakings += *next != pending.front();
    (*next)->work();
    std::erase(pending, CUgraphNode(*next));
  }
}

// Contexts and modules.

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) {
  return give(version, state.version);
}
CUresult cuGetErrorString(CUresult, const char **text) {
  return give(text, "fake");
}
CUresult cuCtxGetCurrent(CUcontext *context) {
  return give(context, contexts.empty() ? nullptr : contexts.back());
}
CUresult cuCtxGetDevice(CUdevice *device) {
  return give(device, reinterpret_cast<intptr_t>(contexts.back()) - 1);
}
CUresult cuCtxPushCurrent(CUcontext context) {
  contexts.push_back(context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext *) {
  contexts.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int *number) { return give(number, 2); }
CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  return give(device, ordinal);
}
/// From the table of compute capabilities in CUDA's programming guide.
static int getBlockKiB(int chip) {
  if (chip == 80 || chip == 87)
    return 163;
  return chip < 80 ? 64 : chip >= 90 && chip < 120 ? 227 : 99;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice) {
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
       state.computeCapability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
       state.computeCapability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, state.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
       getBlockKiB(state.computeCapability) << 10},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1000},
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 8}};
  return give(value, values.at(attribute));
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  return give(context, reinterpret_cast<CUcontext>(intptr_t(device) + 1));
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  state.image = *static_cast<const char *>(image);
  *module = nullptr;
  return CUresult(state.loadResult);
}
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) {
  std::map<std::string, CUfunction> functions = {
      {"set_condition", kConditionSetter},
      {"draw", kDrawer},
      {"check", kChecker}};
  return give(function, functions[name]);
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return CUDA_SUCCESS;
}
CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction,
                                      const CUlaunchConfig *) {
  return give(count, 0);
}

// Memory.

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  if (state.liveBytes + bytes > state.freeBytes)
    return CUDA_ERROR_OUT_OF_MEMORY;
  ++state.allocations;
  state.allocatedBytes += bytes;
  state.liveBytes += bytes;
  if (posix_memalign(reinterpret_cast<void **>(address), 256, bytes))
    return CUDA_ERROR_OUT_OF_MEMORY;
  return give(&allocations[*address], bytes);
}
CUresult cuMemFree(CUdeviceptr address) {
  finishWork();
  state.liveBytes -= allocations.extract(address).mapped();
  std::free(toPointer(address));
  return count(state.frees);
}
CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) {
  ++state.pinnedAllocations;
  return posix_memalign(memory, 256, bytes) ? CUDA_ERROR_OUT_OF_MEMORY
                                            : CUDA_SUCCESS;
}
CUresult cuMemFreeHost(void *memory) {
  std::free(memory);
  return CUDA_SUCCESS;
}
CUresult cuMemGetInfo(size_t *free, size_t *) {
  return give(free, state.freeBytes - state.liveBytes);
}
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  if (!allocations.contains(address))
    return CUDA_ERROR_INVALID_VALUE;
  return give(
      static_cast<unsigned *>(value),
      attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE ? CU_MEMORYTYPE_DEVICE : 0);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr target, CUdeviceptr source, size_t bytes,
                           CUstream stream) {
  return submit(stream, makeCopy(toPointer(target), toPointer(source), bytes));
}
CUresult cuMemcpyDtoHAsync(void *target, CUdeviceptr source, size_t bytes,
                           CUstream stream) {
  return submit(stream, makeCopy(target, toPointer(source), bytes));
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr target, const void *source, size_t bytes,
                           CUstream stream) {
  return submit(stream, [=] {
    state.uploadedBytes += bytes;
    std::memcpy(toPointer(target), source, bytes);
  });
}
CUresult cuTensorMapEncodeTiled(CUtensorMap *, CUtensorMapDataType, cuuint32_t,
                                void *, const cuuint64_t *, const cuuint64_t *,
                                const cuuint32_t *, const cuuint32_t *,
                                CUtensorMapInterleave, CUtensorMapSwizzle,
                                CUtensorMapL2promotion,
                                CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuTensorMapEncodeIm2col(CUtensorMap *, CUtensorMapDataType, cuuint32_t,
                                 void *, const cuuint64_t *, const cuuint64_t *,
                                 const int *, const int *, cuuint32_t,
                                 cuuint32_t, const cuuint32_t *,
                                 CUtensorMapInterleave, CUtensorMapSwizzle,
                                 CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

// Streams and events.

CUresult cuStreamCreate(CUstream *stream, unsigned) {
  return give(stream, *streams.insert(new CUstream_st).first);
}
CUresult cuStreamDestroy(CUstream stream) {
  streams.erase(stream);
  return destroy(stream);
}
CUresult cuCtxSynchronize() {
  return state.othersCapture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
                             : cuStreamSynchronize(nullptr);
}
CUresult cuStreamSynchronize(CUstream) {
  finishWork();
  return count(state.synchronizations);
}
CUresult cuEventCreate(CUevent *event, unsigned) {
  return give(event, new CUevent_st);
}
CUresult cuEventDestroy(CUevent event) { return destroy(event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return give(event, stream ? CUevent_st(*stream) : CUevent_st());
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  if (event->capture) {
    stream->capture = event->capture;
    std::ranges::copy(event->frontier, std::back_inserter(stream->frontier));
  }
  return CUDA_SUCCESS;
}
CUresult cuEventElapsedTime(float *ms, CUevent, CUevent) {
  return give(ms, 0.1f);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **) {
  CUstream stream = config->hStream;
  if (function == kConditionSetter)
    return submit(stream, [handle = *static_cast<bool **>(parameters[0]),
                           value = *static_cast<int64_t **>(parameters[1])] {
      *handle = *value;
    });
  if (function == kDrawer)
    return submit(stream, [target = *static_cast<uint64_t **>(parameters[0]),
                           counter = *static_cast<uint64_t **>(parameters[1])] {
      *target = (*counter)++;
    });

  ++state.launches;
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    if (config->attrs[i].id !=
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      continue;
    ++state.dependentLaunches;
    if (stream &&
        !std::ranges::all_of(stream->frontier, &CUgraphNode_st::isKernel))
      return CUDA_ERROR_INVALID_VALUE;
  }
  return submit(stream, makeKernel(function, config->gridDimX, parameters),
                true);
}

// Graphs.

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *) {
  return CUDA_SUCCESS;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return give(&stream->capture, new CUgraph_st);
}
CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph,
                                     const CUgraphNode *,
                                     const CUgraphEdgeData *, size_t,
                                     CUstreamCaptureMode) {
  return give(&stream->capture, graph);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  *graph = stream->capture;
  std::set<CUgraphNode> joined(stream->frontier.begin(),
                               stream->frontier.end());
  for (const CUgraphNode_st &node : *(*graph)->nodes)
    joined.insert(node.dependencies.begin(), node.dependencies.end());
  for (CUstream other : streams)
    if (other->capture == *graph)
      *other = {};
  if (state.othersSynchronize) {
    destroy(std::exchange(*graph, nullptr));
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  }
  return joined.size() == (*graph)->nodes->size()
             ? CUDA_SUCCESS
             : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return give(status, stream && stream->capture
                          ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                          : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *,
                                cuuint64_t *, CUgraph *graph,
                                const CUgraphNode **nodes,
                                const CUgraphEdgeData **, size_t *nodeCount) {
  *graph = stream->capture;
  *nodes = stream->frontier.data();
  return give(nodeCount, stream->frontier.size());
}
CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode *nodes,
                                           const CUgraphEdgeData *,
                                           size_t nodeCount, unsigned) {
  return give(&stream->frontier, Nodes(nodes, nodes + nodeCount));
}
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle *handle,
                                        CUgraph, CUcontext, unsigned,
                                        unsigned) {
  static thread_local std::deque<bool> conditions;
  return give(handle, reinterpret_cast<CUgraphConditionalHandle>(
                          &conditions.emplace_back()));
}
CUresult cuGraphAddNode(CUgraphNode *result, CUgraph graph,
                        const CUgraphNode *nodes, const CUgraphEdgeData *,
                        size_t nodeCount, CUgraphNodeParams *parameters) {
  CUDA_CONDITIONAL_NODE_PARAMS &conditional = parameters->conditional;
  auto bodies = std::make_shared<std::vector<CUgraph_st>>(conditional.size);
  Work work = [bodies, holds = reinterpret_cast<bool *>(conditional.handle),
               repeats = conditional.type == CU_GRAPH_COND_TYPE_WHILE] {
    if (!repeats)
      run(bodies->at(!*holds));
    while (repeats && *holds)
      run(bodies->front());
  };
  CUgraphNode node = &graph->nodes->emplace_back();
  *node = {work, Nodes(nodes, nodes + nodeCount)};
  for (CUgraph_st &body : *bodies)
    node->bodies.push_back(&body);
  conditional.phGraph_out = node->bodies.data();
  return give(result, node);
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph,
                                     unsigned long long) {
  ++state.instantiations;
  return give(instance, new CUgraphExec_st{*graph});
}
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  submit(stream, [copy = CUgraph_st(*graph)] { run(copy); });
  return count(state.replays);
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *kernel) {
  return patch(
      node, makeKernel(kernel->func, kernel->gridDimX, kernel->kernelParams));
}
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec, CUgraphNode node,
                                        const CUDA_MEMCPY3D *copy, CUcontext) {
  return patch(node, makeCopy(toPointer(copy->dstDevice),
                              toPointer(copy->srcDevice), copy->WidthInBytes));
}

// NVTX.

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t getTable) {
  NvtxFunctionTable functions;
  unsigned size;
  static_cast<const NvtxExportTableCallbacks *>(getTable(NVTX_ETID_CALLBACKS))
      ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &functions, &size);
  *functions[NVTX_CBID_CORE_RangePushA] =
      reinterpret_cast<NvtxFunctionPointer>(+[](const char *name) {
        if (state.ranges.size() < 100)
          state.ranges.emplace_back(name);
        return 0;
      });
  return 1;
}
