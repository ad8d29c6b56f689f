//===- Nvtx.h - Ranges for Nsight Systems -----------------------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_DEVICES_NVTX_H
#define TRT_LIB_RUNTIME_DEVICES_NVTX_H

#include "trt/Types.h"

#include <nvtx3/nvToolsExt.h>

namespace trt::runtime {

/// Names a scope. Without a tool attached, that costs one test of a pointer.
class NvtxRange {
public:
  NvtxRange(const char *name, ProfilingVerbosity verbosity)
      : isOpen(verbosity != ProfilingVerbosity::kNONE) {
    if (isOpen)
      nvtxRangePushA(name);
  }
  NvtxRange(const NvtxRange &) = delete;
  NvtxRange &operator=(const NvtxRange &) = delete;
  ~NvtxRange() {
    if (isOpen)
      nvtxRangePop();
  }

private:
  bool isOpen;
};

} // namespace trt::runtime

#endif // TRT_LIB_RUNTIME_DEVICES_NVTX_H
