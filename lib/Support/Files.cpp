//===- Files.cpp - Writing whole files ------------------------------------===//

#include "trt/Support/Files.h"

llvm::Error
mlir::trt::writeWholeFile(llvm::StringRef path,
                          llvm::function_ref<void(llvm::raw_ostream &)> write) {
  return llvm::writeToOutput(path, [&](llvm::raw_ostream &os) -> llvm::Error {
    write(os);
    os.flush();
    if (path == "/dev/null")
      return llvm::Error::success();
    // Unless it is taken here, a failed write aborts as the stream closes.
    auto &file = static_cast<llvm::raw_fd_ostream &>(os);
    std::error_code status = file.error();
    file.clear_error();
    return status ? llvm::createFileError(path, status)
                  : llvm::Error::success();
  });
}
