//===- FakeDriver.cpp - A CUDA driver that runs on the host ---------------===//

#include "FakeDriver.h"

#include <cuda.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

using namespace trt::test;
using Work = std::function<void()>;

struct CUgraph_st {
  std::vector<Work> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  CUgraph capture = nullptr;
  CUgraphNode lastNode = nullptr;
};

static DriverState state;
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

static Work makeKernel(unsigned blocks, void **parameters) {
  std::array<int64_t, 3> arguments;
  for (size_t i = 0; i < arguments.size(); ++i)
    std::memcpy(&arguments[i], parameters[i], sizeof(int64_t));
  if (arguments[0] % 16 || arguments[1] % 16)
    std::abort();
  return [=] {
    for (unsigned block = 0; block < blocks; ++block)
      addToEach(arguments.data(), block);
  };
}

static Work makeCopy(void *target, const void *source, size_t bytes) {
  return [=] { std::memcpy(target, source, bytes); };
}

/// A node's handle is its position, counted from 1.
static CUresult submit(CUstream stream, Work work) {
  if (!stream || !stream->capture) {
    work();
    return CUDA_SUCCESS;
  }
  stream->capture->nodes.push_back(std::move(work));
  return give(&stream->lastNode,
              reinterpret_cast<CUgraphNode>(stream->capture->nodes.size()));
}

static CUresult patch(CUgraphExec graph, CUgraphNode node, Work work) {
  graph->nodes.at(reinterpret_cast<size_t>(node) - 1) = std::move(work);
  return count(state.patches);
}

// Contexts and modules.

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char **text) {
  return give(text, "fake");
}
CUresult cuCtxGetCurrent(CUcontext *context) { return give(context, nullptr); }
CUresult cuCtxGetDevice(CUdevice *device) { return give(device, 0); }
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext *) { return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int) { return give(device, 0); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice) {
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
                         ? state.computeCapability / 10
                         : state.computeCapability % 10);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
  return give(context, nullptr);
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  state.image = *static_cast<const char *>(image);
  return give(module, nullptr);
}
CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }
CUresult cuModuleGetFunction(CUfunction *, CUmodule, const char *) {
  return CUDA_SUCCESS;
}
CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return CUDA_SUCCESS;
}

// Memory.

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  ++state.allocations;
  state.allocatedBytes += bytes;
  return give(address, reinterpret_cast<CUdeviceptr>(std::malloc(bytes)));
}
CUresult cuMemFree(CUdeviceptr address) {
  std::free(toPointer(address));
  return count(state.frees);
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
  return submit(stream, makeCopy(toPointer(target), source, bytes));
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
  return give(stream, new CUstream_st);
}
CUresult cuStreamDestroy(CUstream stream) { return destroy(stream); }
CUresult cuStreamSynchronize(CUstream) { return count(state.synchronizations); }
CUresult cuEventCreate(CUevent *event, unsigned) {
  return give(event, nullptr);
}
CUresult cuEventDestroy(CUevent) { return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent, CUstream) { return CUDA_SUCCESS; }
CUresult cuEventElapsedTime(float *ms, CUevent, CUevent) {
  return give(ms, 0.1f);
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction,
                          void **parameters, void **) {
  ++state.launches;
  for (unsigned i = 0; i < config->numAttrs; ++i)
    state.dependentLaunches +=
        config->attrs[i].id ==
        CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  return submit(config->hStream, makeKernel(config->gridDimX, parameters));
}

// Graphs.

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *) {
  return CUDA_SUCCESS;
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return give(&stream->capture, new CUgraph_st);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  *graph = stream->capture;
  return give(&stream->capture, nullptr);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return give(status, stream && stream->capture
                          ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                          : CU_STREAM_CAPTURE_STATUS_NONE);
}
CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus *,
                                cuuint64_t *, CUgraph *,
                                const CUgraphNode **nodes,
                                const CUgraphEdgeData **, size_t *nodeCount) {
  *nodes = &stream->lastNode;
  return give(nodeCount, 1);
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph,
                                     unsigned long long) {
  ++state.instantiations;
  return give(instance, new CUgraphExec_st{*graph});
}
CUresult cuGraphDestroy(CUgraph graph) { return destroy(graph); }
CUresult cuGraphExecDestroy(CUgraphExec graph) { return destroy(graph); }
CUresult cuGraphLaunch(CUgraphExec graph, CUstream) {
  for (const Work &node : graph->nodes)
    node();
  return count(state.replays);
}
CUresult cuGraphExecKernelNodeSetParams(CUgraphExec graph, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS *kernel) {
  return patch(graph, node, makeKernel(kernel->gridDimX, kernel->kernelParams));
}
CUresult cuGraphExecMemcpyNodeSetParams(CUgraphExec graph, CUgraphNode node,
                                        const CUDA_MEMCPY3D *copy, CUcontext) {
  return patch(graph, node,
               makeCopy(toPointer(copy->dstDevice), toPointer(copy->srcDevice),
                        copy->WidthInBytes));
}
