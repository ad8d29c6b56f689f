//===- Files.h - Writing whole files ----------------------------*- C++ -*-===//

#ifndef TRT_SUPPORT_FILES_H
#define TRT_SUPPORT_FILES_H

#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::trt {

/// Writes the whole file or nothing. Unlike `llvm::writeToOutput`, it does not
/// abort when the disk is full.
llvm::Error writeWholeFile(llvm::StringRef path,
                           llvm::function_ref<void(llvm::raw_ostream &)> write);

inline llvm::Error writeWholeFile(llvm::StringRef path,
                                  llvm::StringRef content) {
  return writeWholeFile(path, [&](llvm::raw_ostream &os) { os << content; });
}

} // namespace mlir::trt

#endif // TRT_SUPPORT_FILES_H
