//===- NumPyFile.h - Reading and writing .npy files -------------*- C++ -*-===//

#ifndef TRT_LIB_TOOLS_COMMON_NUMPYFILE_H
#define TRT_LIB_TOOLS_COMMON_NUMPYFILE_H

#include "HostTensor.h"

#include "llvm/ADT/StringRef.h"

namespace trt::tools {

inline bool isNumPyFile(llvm::StringRef path) {
  return path.ends_with_insensitive(".npy");
}

/// Reads an array of `type`, and names it after `path`. Throws on failure.
HostTensor readNumPyFile(llvm::StringRef path, DataType type);
void writeNumPyFile(llvm::StringRef path, const HostTensor &tensor);

} // namespace trt::tools

#endif // TRT_LIB_TOOLS_COMMON_NUMPYFILE_H
