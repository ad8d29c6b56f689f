//===- Verifier.h - Checks of a plan's contents -----------------*- C++ -*-===//

#ifndef TRT_LIB_RUNTIME_FORMAT_VERIFIER_H
#define TRT_LIB_RUNTIME_FORMAT_VERIFIER_H

#include "trt/Runtime/Plan_generated.h"

namespace trt::plan {

/// Throws unless every index, enumerator and list length in `plan` is valid, so
/// that the rest of the runtime can use them unchecked.
void verifyPlan(const Plan &plan, uint64_t weightsSize);

} // namespace trt::plan

#endif // TRT_LIB_RUNTIME_FORMAT_VERIFIER_H
