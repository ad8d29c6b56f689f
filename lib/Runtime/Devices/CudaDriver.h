//===- CudaDriver.h - The CUDA driver, loaded at run time -------*- C++ -*-===//
//
// Nothing links against libcuda, so the libraries load where there is none.
//
//===----------------------------------------------------------------------===//

#ifndef TRT_LIB_RUNTIME_DEVICES_CUDADRIVER_H
#define TRT_LIB_RUNTIME_DEVICES_CUDADRIVER_H

#include <cuda.h>

#include <memory>
#include <shared_mutex>
#include <string_view>

#define TRT_CUDA_FUNCTIONS(X)                                                  \
  X(cuCtxGetCurrent)                                                           \
  X(cuCtxGetDevice)                                                            \
  X(cuCtxPopCurrent)                                                           \
  X(cuCtxPushCurrent)                                                          \
  X(cuCtxSynchronize)                                                          \
  X(cuDeviceGet)                                                               \
  X(cuDeviceGetAttribute)                                                      \
  X(cuDeviceGetCount)                                                          \
  X(cuDevicePrimaryCtxRetain)                                                  \
  X(cuDriverGetVersion)                                                        \
  X(cuEventCreate)                                                             \
  X(cuEventDestroy)                                                            \
  X(cuEventElapsedTime)                                                        \
  X(cuEventRecord)                                                             \
  X(cuFuncSetAttribute)                                                        \
  X(cuGetErrorString)                                                          \
  X(cuGraphAddNode)                                                            \
  X(cuGraphConditionalHandleCreate)                                            \
  X(cuGraphDestroy)                                                            \
  X(cuGraphExecDestroy)                                                        \
  X(cuGraphExecKernelNodeSetParams)                                            \
  X(cuGraphExecMemcpyNodeSetParams)                                            \
  X(cuGraphInstantiateWithFlags)                                               \
  X(cuGraphLaunch)                                                             \
  X(cuInit)                                                                    \
  X(cuLaunchKernelEx)                                                          \
  X(cuMemAlloc)                                                                \
  X(cuMemFree)                                                                 \
  X(cuMemFreeHost)                                                             \
  X(cuMemGetInfo)                                                              \
  X(cuMemHostAlloc)                                                            \
  X(cuMemcpyDtoDAsync)                                                         \
  X(cuMemcpyDtoHAsync)                                                         \
  X(cuMemcpyHtoDAsync)                                                         \
  X(cuModuleGetFunction)                                                       \
  X(cuModuleLoadData)                                                          \
  X(cuModuleUnload)                                                            \
  X(cuOccupancyMaxActiveClusters)                                              \
  X(cuPointerGetAttribute)                                                     \
  X(cuStreamBeginCapture)                                                      \
  X(cuStreamBeginCaptureToGraph)                                               \
  X(cuStreamCreate)                                                            \
  X(cuStreamDestroy)                                                           \
  X(cuStreamEndCapture)                                                        \
  X(cuStreamGetCaptureInfo)                                                    \
  X(cuStreamIsCapturing)                                                       \
  X(cuStreamSynchronize)                                                       \
  X(cuStreamUpdateCaptureDependencies)                                         \
  X(cuStreamWaitEvent)                                                         \
  X(cuTensorMapEncodeIm2col)                                                   \
  X(cuTensorMapEncodeTiled)                                                    \
  X(cuThreadExchangeStreamCaptureMode)

namespace trt::runtime {

struct CudaDriver {
#define TRT_DECLARE(name) decltype(&::name) name;
  TRT_CUDA_FUNCTIONS(TRT_DECLARE)
#undef TRT_DECLARE
};

/// Loads and initializes the driver at the first call, or throws.
const CudaDriver &cuda();

/// The major release of CUDA that the driver supports. Throws if that is too
/// old for the runtime.
int getDriverRelease();

/// Throws "cannot <action>: <reason>" unless `result` is success.
void check(CUresult result, std::string_view action);

/// The runtime's own captures share this. Synchronizing the context would fail
/// during one, and spoil it.
std::shared_mutex &getCaptureMutex();

/// Makes a context current. It also lifts the ban on allocating and loading
/// that a capture in progress would place on this thread: such calls are meant
/// to take effect now, not when the caller's graph runs.
class CudaScope {
public:
  explicit CudaScope(CUcontext context) noexcept;
  CudaScope(const CudaScope &) = delete;
  CudaScope &operator=(const CudaScope &) = delete;
  ~CudaScope();

private:
  bool isPushed = false;
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
};

/// Destroys the driver's objects. A failure, as when the driver has shut down
/// before the process exits, leaves nothing to do.
struct CudaDeleter {
  void operator()(CUevent event) const { cuda().cuEventDestroy(event); }
  void operator()(CUgraph graph) const { cuda().cuGraphDestroy(graph); }
  void operator()(CUgraphExec exec) const { cuda().cuGraphExecDestroy(exec); }
  void operator()(CUmodule module) const { cuda().cuModuleUnload(module); }
  void operator()(CUstream stream) const { cuda().cuStreamDestroy(stream); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, CudaDeleter>;

/// These use the current context.
Owned<CUstream> makeStream();
Owned<CUevent> makeEvent(CUevent_flags flags);

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_DEVICES_CUDADRIVER_H
