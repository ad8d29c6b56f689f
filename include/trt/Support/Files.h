//===- Files.h - Writing whole files ----------------------------*- C++ -*-===//

#ifndef TRT_SUPPORT_FILES_H
#define TRT_SUPPORT_FILES_H

#include "llvm/Support/Error.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::trt {

/// Writes the whole file or nothing, also through a symbolic link. A pipe or a
/// device is written directly, and "-" is standard output.
llvm::Error writeWholeFile(llvm::StringRef path,
                           llvm::function_ref<void(llvm::raw_ostream &)> write);

inline llvm::Error writeWholeFile(llvm::StringRef path,
                                  llvm::StringRef content) {
  return writeWholeFile(path, [&](llvm::raw_ostream &os) { os << content; });
}

/// Makes a signal that ends the process remove what `writeWholeFile` has begun.
/// This installs handlers, so it is only for a tool's own process.
void removePartialFilesOnSignal();

} // namespace mlir::trt

#endif // TRT_SUPPORT_FILES_H
