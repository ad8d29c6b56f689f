//===- Limits.h - What keeps a small file from asking for endless work *- C++
//-*-===//

#ifndef TRT_LIB_IMPORT_ONNX_LIMITS_H
#define TRT_LIB_IMPORT_ONNX_LIMITS_H

#include "trt/Support/Dim.h"

namespace mlir::trt::importer {

constexpr size_t kMaxRank = 32;

/// Each loop imports its body a few times, which multiplies with nesting.
constexpr int kMaxImportsOfNestedGraph = 1024;

/// Why no tensor may have `sizes`, or "".
std::string checkLimits(ArrayRef<Dim> sizes);

/// Whether arithmetic on `values` stays small. `areMultiplied` is for the
/// product of all of them.
bool areSimple(ArrayRef<Dim> values, bool areMultiplied);

/// What `bytes` are, if they are a kind of file that users mistake for a model.
/// Otherwise "".
StringRef describeOtherFile(StringRef bytes);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_ONNX_LIMITS_H
