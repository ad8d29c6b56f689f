//===- CalibrationCache.h - The scales of tensors as text -------*- C++ -*-===//

#ifndef TRT_LIB_COMPILER_CALIBRATION_CALIBRATIONCACHE_H
#define TRT_LIB_COMPILER_CALIBRATION_CALIBRATIONCACHE_H

#include "trt/Calibrator.h"

#include "llvm/ADT/StringMap.h"

namespace mlir::trt {

/// TensorRT's format is a header, then a line "name: 3c010a14" for each tensor,
/// with the bits of its INT8 scale in hexadecimal. Throws if `text` is not so.
llvm::StringMap<float> parseCalibrationCache(llvm::StringRef text);

/// The first line of a cache whose scales come from `algorithm`.
std::string getCacheHeader(::trt::CalibrationAlgoType algorithm);

/// The line for a tensor, or "" if its scale is all but zero: zeros say nothing
/// about the values that other inputs will give.
std::string getCacheLine(llvm::StringRef name, float scale);

} // namespace mlir::trt

#endif // TRT_LIB_COMPILER_CALIBRATION_CALIBRATIONCACHE_H
