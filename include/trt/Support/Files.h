//===- Files.h - Writing whole files ----------------------------*- C++ -*-===//

#ifndef TRT_SUPPORT_FILES_H
#define TRT_SUPPORT_FILES_H

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

namespace mlir::trt {

constexpr auto kPrivateFile = llvm::sys::fs::perms(0600);
constexpr auto kOrdinaryFile = llvm::sys::fs::perms(0666);

/// Writes the whole file or nothing, also through a symbolic link. A pipe or a
/// device is written directly, and "-" is standard output. A file keeps its
/// permissions, and a new one gets `access`, less the umask.
llvm::Error writeWholeFile(llvm::StringRef path,
                           llvm::function_ref<void(llvm::raw_ostream &)> write,
                           llvm::sys::fs::perms access = kOrdinaryFile);

inline llvm::Error writeWholeFile(llvm::StringRef path,
                                  llvm::StringRef content) {
  return writeWholeFile(path, [&](llvm::raw_ostream &os) { os << content; });
}

/// Whether $TRT_DUMP_DIR asks for the files of `writeDumpFile`.
bool isDumping();
/// Writes the file `name` in $TRT_DUMP_DIR, if that is set.
llvm::Error writeDumpFile(const llvm::Twine &name, llvm::StringRef content);

/// Whether two paths lead to one file, by any links, or will once it exists.
bool isSameFile(llvm::StringRef first, llvm::StringRef second);

/// Keeps standard output for `writeWholeFile`, and sends all else that the
/// process prints to standard error. It is only for a tool's own process.
void reserveStandardOutput();

/// Makes a signal that ends the process remove what `writeWholeFile` has begun.
/// This installs handlers, so it is only for a tool's own process.
void removePartialFilesOnSignal();

} // namespace mlir::trt

#endif // TRT_SUPPORT_FILES_H
