//===- BuilderFlags.cpp - Flags that do not do what they say --------------===//

#include "BuilderFlags.h"
#include "trt/Runtime/Support.h"

using namespace trt;
using namespace trt::runtime;
using enum BuilderFlag;

namespace {
enum Fate : uint8_t {
  /// What the flag asks for is so without it.
  Needless,
  /// The plan is right without what the flag asks for.
  Ignored,
  Refused,
};

struct Exception {
  BuilderFlag flag;
  const char *name;
  Fate fate;
  const char *reason;
};
} // namespace

constexpr Exception kExceptions[] = {
    {kGPU_FALLBACK, "GPU_FALLBACK", Needless, "no layer runs on a DLA"},
    {kREJECT_EMPTY_ALGORITHMS, "REJECT_EMPTY_ALGORITHMS", Needless,
     "every layer has a schedule"},
    {kVERSION_COMPATIBLE, "VERSION_COMPATIBLE", Needless,
     "later releases load every plan"},
    {kEXCLUDE_LEAN_RUNTIME, "EXCLUDE_LEAN_RUNTIME", Needless,
     "no plan holds a runtime"},
    {kINT4, "INT4", Needless, "a network's own INT4 weights are kept"},
    {kFP4, "FP4", Needless, "a network's own FP4 weights are kept"},
    {kEDITABLE_TIMING_CACHE, "EDITABLE_TIMING_CACHE", Needless,
     "a timing cache is text"},

    {kDEBUG, "DEBUG", Ignored, "set a profiler to wait after each launch"},
    {kSPARSE_WEIGHTS, "SPARSE_WEIGHTS", Ignored, "all GEMMs are dense"},
    {kDIRECT_IO, "DIRECT_IO", Ignored,
     "inputs and outputs are converted where a kernel needs it"},
    {kMONITOR_MEMORY, "MONITOR_MEMORY", Ignored,
     "a build does not track its memory"},

    {kSAFETY_SCOPE, "SAFETY_SCOPE", Refused, "trt is not certified for safety"},
    {kSTRICT_NANS, "STRICT_NANS", Refused, "padded GEMMs can spread a NaN"},
    {kDISTRIBUTIVE_INDEPENDENCE, "DISTRIBUTIVE_INDEPENDENCE", Refused,
     "schedules do not promise equal bits for equal rows"},
};

void compiler::checkFlag(BuilderFlag flag, ILogger &logger) {
  if (uint32_t(flag) > uint32_t(kDISTRIBUTIVE_INDEPENDENCE))
    fail("unknown builder flag ", int32_t(flag));
  const auto *found = std::ranges::find(kExceptions, flag, &Exception::flag);
  if (found == std::end(kExceptions))
    return;
  if (found->fate == Refused)
    fail("the ", found->name, " flag is not supported: ", found->reason);
  logger.log(found->fate == Needless ? ILogger::Severity::kINFO
                                     : ILogger::Severity::kWARNING,
             concat("the ", found->name, " flag has no effect: ", found->reason)
                 .c_str());
}
