//===- Limits.h - Bounds on the work that a file asks for -------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_BUILDER_LIMITS_H
#define TRT_LIB_IMPORT_BUILDER_LIMITS_H

#include "trt/Support/Dim.h"

namespace mlir::trt::importer {

constexpr size_t kMaxRank = 32;

/// Why no tensor may have `sizes`, or "".
std::string checkLimits(ArrayRef<Dim> sizes);

/// Whether `size` is too long a formula for later layers to build on.
bool isUnwieldy(const Dim &size);

/// Whether arithmetic on `values` stays small. `areMultiplied` is for the
/// product of all of them.
bool areSimple(ArrayRef<Dim> values, bool areMultiplied);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_BUILDER_LIMITS_H
