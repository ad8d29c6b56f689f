//===- CalibrationCache.h - Reading the scales of tensors -------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_CALIBRATION_CALIBRATIONCACHE_H
#define TRT_LIB_COMPILER_CALIBRATION_CALIBRATIONCACHE_H

#include "llvm/ADT/StringMap.h"

namespace mlir::trt {

/// TensorRT's format is a header, then a line "name: 3c010a14" for each tensor,
/// with the bits of its INT8 scale in hexadecimal. Throws if `text` is not so.
llvm::StringMap<float> parseCalibrationCache(llvm::StringRef text);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_CALIBRATION_CALIBRATIONCACHE_H
