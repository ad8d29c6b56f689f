//===- OtherFiles.h - Files that users mistake for models -------*- C++ -*-===//

#ifndef TRT_LIB_IMPORT_OTHERFILES_H
#define TRT_LIB_IMPORT_OTHERFILES_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/StringRef.h"

namespace mlir::trt::importer {

/// How the text starts that Git LFS leaves in place of a large file.
constexpr StringLiteral kGitLFSPrefix = "version https://git-lfs";

/// What `bytes` are, if they are a kind of file that users mistake for a model.
/// Otherwise "".
StringRef describeOtherFile(StringRef bytes);

} // namespace mlir::trt::importer

#endif // TRT_LIB_IMPORT_OTHERFILES_H
