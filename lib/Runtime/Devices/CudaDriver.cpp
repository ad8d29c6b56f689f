//===- CudaDriver.cpp - The CUDA driver, loaded at run time ---------------===//

#include "CudaDriver.h"

#include "trt/Runtime/Support.h"

#include <dlfcn.h>

using namespace trt;
using namespace trt::runtime;

static const char *describe(const CudaDriver &driver, CUresult result) {
  const char *text = nullptr;
  driver.cuGetErrorString(result, &text);
  return text ? text : "unknown error";
}

static void *findSymbol(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  if (!symbol)
    fail("the CUDA driver is too old: it lacks ", name,
         ", and version 580 or later is needed");
  return symbol;
}

static CudaDriver loadDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    fail("there is no CUDA driver (", dlerror(), ")");

  // cuda.h defines many names as macros for their latest versions. Expanding
  // them before quoting finds the symbol that matches the declaration.
  CudaDriver driver;
#define TRT_QUOTE(name) #name
#define TRT_LOAD(name)                                                         \
  driver.name = reinterpret_cast<decltype(&::name)>(                           \
      findSymbol(library, TRT_QUOTE(name)));
  TRT_CUDA_FUNCTIONS(TRT_LOAD)
#undef TRT_LOAD
#undef TRT_QUOTE

  if (CUresult result = driver.cuInit(0))
    fail("the CUDA driver finds no usable GPU (", describe(driver, result),
         ")");
  return driver;
}

const CudaDriver &runtime::cuda() {
  static const CudaDriver driver = loadDriver();
  return driver;
}

int runtime::getDriverRelease() {
  constexpr int kOldestRelease = 13;
  int version;
  check(cuda().cuDriverGetVersion(&version), "query the CUDA driver");
  if (version / 1000 < kOldestRelease)
    fail("the CUDA driver is too old: it supports CUDA ", version / 1000, ".",
         version % 1000 / 10, ", and version 580 or later (CUDA ",
         kOldestRelease, ".0) is needed");
  return version / 1000;
}

void runtime::check(CUresult result, std::string_view action) {
  if (result != CUDA_SUCCESS)
    fail("cannot ", action, ": ", describe(cuda(), result), " (CUDA error ",
         result, ")");
}

// If the context cannot be made current, the calls in the scope report that.
CudaScope::CudaScope(CUcontext context) noexcept {
  CUcontext current = nullptr;
  cuda().cuCtxGetCurrent(&current);
  if (current != context)
    isPushed = cuda().cuCtxPushCurrent(context) == CUDA_SUCCESS;
  cuda().cuThreadExchangeStreamCaptureMode(&mode);
}

CudaScope::~CudaScope() {
  cuda().cuThreadExchangeStreamCaptureMode(&mode);
  CUcontext popped;
  if (isPushed)
    cuda().cuCtxPopCurrent(&popped);
}

Owned<CUstream> runtime::makeStream() {
  CUstream stream;
  check(cuda().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING),
        "create a stream");
  return Owned<CUstream>(stream);
}

Owned<CUevent> runtime::makeEvent(CUevent_flags flags) {
  CUevent event;
  check(cuda().cuEventCreate(&event, flags), "create an event");
  return Owned<CUevent>(event);
}

std::shared_mutex &runtime::getCaptureMutex() {
  static std::shared_mutex mutex;
  return mutex;
}
